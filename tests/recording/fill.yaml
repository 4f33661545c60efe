# For trace-devices. The captures take every form that a record has.
probes:
  - name: e
    at: store
    when: thread < 40
    capture:
      thread: thread
      square: thread * thread
      far: thread << 40
      down: 0 - s64(thread)
      half: f64(thread) / 2
      warp: warp
      space: space
  - name: t
    at: store
    by: {odd: thread & 1}
    aggregate:
      n: count()
      mean: avg(value)
      most: max(value)
      powers: hist(value)
      steps: lhist(value, 0, 48, 16)
    report:
      let: {share: f64(n) / total(n)}
      order_by: mean
      top: 1
      message: "{n} stores with odd={odd} average {mean:.2f}"
