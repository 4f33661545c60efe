# Where are the warps of a launch that makes no progress?
#
# The finding is printed while the launch still runs, and at Ctrl-C.
params:
  hang_seconds: 10  # How long a launch may make no progress.
probes:
  - name: hang
    detail: true
    check: hang
    timeout: hang_seconds
    report:
      order_by: -first_launch
      top: 10
      message: "{location} in {kernel}: {what}."
