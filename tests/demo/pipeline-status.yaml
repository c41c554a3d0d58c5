# What the virtual kubelet wrote: failed, for no reason, with every container still waiting.
status:
  phase: Failed
  initContainerStatuses:
    - {name: init, containerID: "virtual://init", state: {waiting: {}}}
  containerStatuses:
    - {name: main, containerID: "virtual://main", state: {waiting: {}}}
    - {name: wait, containerID: "virtual://wait", state: {waiting: {}}}
