// The timeline's section: the choice of a process and device, the picture, its key and its notes.

const KERNELS_IN_KEY = 5;
const LAYER_NOUNS = {phases: "phases", calls: "host calls", gpuWork: "operations on the GPU", warps: "warps"};

/** Each GPU that has warps, then each process that has only host events. */
function timelineSubjects(data) {
  const subjects = data.timelines.map((timeline) => ({
    timeline, process: timeline.origin,
    label: `${probeName(data, timeline.probe, timeline.spec)} · ${originName(timeline.origin)}`,
  }));
  const {phases, calls, gpuWork} = data.hostTimeline;
  for (const process of [phases, calls, gpuWork].flatMap((layer) => layer.tracks)) {
    if (subjects.some((subject) => isSameProcess(subject.process, process))) continue;
    subjects.push({timeline: null, process, label: processName(process)});
  }
  return subjects;
}

function timelineNotes(data, view, timeline) {
  const notes = [];
  for (const [layer, noun] of Object.entries(LAYER_NOUNS)) {
    const set = view.sets[layer];
    if (!set || set.cutoff === null) continue;
    notes.push(note(
      `Binned: of ${grouped(set.json.count)} ${noun}, the ${grouped(set.spans.length)} that begin ` +
      `before ${duration(set.cutoff)} are drawn one by one. The rest are summed in bins of ` +
      `${duration(set.json.width)}, with exact totals.`, "binned"));
  }
  const hasHost = view.tracks.some(({layer}) => layer !== "launches");
  const {clock} = view.sets;
  const leftOut = (timeline?.notDrawn ?? 0) + data.hostTimeline.notDrawn;
  const remarks = [
    !timeline && "Add `-p warp-timeline` to see SMs and warps.",
    !view.sets.calls.extent && "Add `--host-trace` to see host calls and copies.",
    clock && `GPU times are on the host's axis to within ${duration(clock.error)}.`,
    timeline && hasHost && !clock &&
      "The GPU's clock was not aligned with the host's, so its first warp is drawn at 0.",
    leftOut > 0 && `Not drawn, for want of a valid time or of a track: ${grouped(leftOut)}.`,
    view.tracksLeftOut > 0 && `There is no room for ${counted(view.tracksLeftOut, "more track")}.`,
    timeline?.hasMoreLaunches && "There are more launches than the Kernels track holds.",
    view.sms.length > 0 && "Click an SM to see its single warps.",
  ];
  return [...notes, note(remarks.filter(Boolean).join(" ")), note(PLOT_HELP)];
}

function timelineKey(view) {
  for (const {spans, look} of view.tracks) spans.forEach(look.colourOf);
  const kernels = [...view.kernelColours].slice(0, KERNELS_IN_KEY);
  return [
    view.sms.length > 0 && rampKey("cool", "Warps on an SM", "0", String(view.warpPeak)),
    kernels.map(([name, colour]) => swatch(`var(--${colour})`, name)),
    view.sets.calls.extent && swatch("var(--transfer)", "copy or fill"),
    view.x.pieces.length > 1 && foldKey("idle time, folded"),
  ];
}

function timelineSection(data) {
  const subjects = timelineSubjects(data);
  if (!subjects.length) {
    return emptyNote("No times were recorded. Add `-p warp-timeline` for SMs and warps, and " +
                     "`--host-trace` for host calls, kernels and phases.");
  }
  const plot = new Plot("Timeline");
  const footer = element("footer");
  const folded = element("input", {type: "checkbox", onchange: () => {
    plot.view.fold(folded.checked);
    update();
  }});
  const warps = button("Warps / SMs", () => {
    plot.view.toggleWarps(0);
    plot.draw();
  });
  let timeline = null;

  function update() {
    const {view} = plot;
    folded.checked = view.isFolded;
    warps.hidden = !view.sms.length;
    footer.replaceChildren(element("div.keys", timelineKey(view)), ...timelineNotes(data, view, timeline));
    plot.draw();
  }

  function choose(index) {
    timeline = subjects[index].timeline;
    plot.show(new TimelineView(data.hostTimeline, subjects[index].process, timeline));
    total.textContent = timeline ? counted(timeline.warps.count, "warp") : "";
    update();
  }

  const total = element("span.total");
  choose(0);
  return element(
    "div.card.plot",
    element("div.toolbar", chooser("Process and GPU", subjects.map(({label}) => label), choose), total,
            plot.range, element("label", folded, "Fold idle time"), warps, plot.controls),
    plot.canvas, footer);
}
