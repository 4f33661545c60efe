# The least that makes a twin. Nothing reads the variable, so ptxas leaves no code of the probe.
vars: {unread: u32}
probes:
  - {name: nothing, at: kernel.entry, set: {unread: 1}}
