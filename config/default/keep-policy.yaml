# `kubectl delete -k` spares nothing by itself. This refuses the deletions that would take the logs with them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: logcollection-keep
spec:
  matchConstraints:
    # The defaults are written out, or every apply would count as a change.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        logcollection.dev/keep: "true"
    resourceRules:
      - apiGroups: ["", apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [namespaces, persistentvolumeclaims, customresourcedefinitions]
        operations: [DELETE]
        scope: "*"
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        kept, because deleting it deletes stored logs. Do not repeat a `kubectl delete -k`: its first run removes this
        guard too. If the logs are to go, remove the label logcollection.dev/keep
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: logcollection-keep
spec:
  policyName: logcollection-keep
  validationActions: [Deny]
