# Generated from config/rbac/attach-policy.yaml by config/generate. Do not edit.
# RBAC cannot grant pods/attach without a container's input. With this, the operator gets only the output, which
# pods/log gives it anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: logcollection-output-only
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      # Everyone is checked here, and only the operator is ever refused.
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods/attach]
        operations: [CONNECT]
        scope: "*"
  variables:
    # The operator's role marks it, so the policy holds whatever its account is called.
    - name: isMarked
      expression: authorizer.group('logcollection.dev').resource('attachments').namespace(request.namespace).check('output-only').allowed()
    # A wildcard, such as an administrator's, includes the mark, and also this verb that no role names.
    - name: hasWildcard
      expression: authorizer.group('logcollection.dev').resource('attachments').namespace(request.namespace).check('any').allowed()
  validations:
    - expression: "!object.?stdin.orValue(false) || !variables.isMarked || variables.hasWildcard"
      reason: Forbidden
      message: LogCollection's operator may attach only to a container's output
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: logcollection-output-only
spec:
  policyName: logcollection-output-only
  validationActions: [Deny]
