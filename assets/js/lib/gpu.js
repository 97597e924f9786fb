// On ZeroGPU, a job that needs a model is parked until the page claims it with a queued Gradio event.

const CLAIM = "redmark:claim";

export function claimIfParked(job) {
  if (job?.parked) dispatchEvent(new Event(CLAIM));
}

export function mount(_root, _options, sendEvent) {
  addEventListener(CLAIM, sendEvent);
}
