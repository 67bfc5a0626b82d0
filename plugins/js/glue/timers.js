// Timers. Nothing else can wake a script, so the loop sleeps until the next one is due.

/** @typedef {(...values: unknown[]) => void} Callback */

class Timer {
  isWaitedFor = true;
  due = 0;
  notBefore = 0;

  /**
   * @param {() => void} run
   * @param {number} delay
   * @param {boolean} repeats
   */
  constructor(run, delay, repeats) {
    this.run = run;
    this.delay = Math.max(Number(delay) || 0, 0);
    this.repeats = repeats;
    this.start();
  }

  start() {
    this.due = now + this.delay;
    this.notBefore = performance.now() + this.delay;
    timers.add(this);
  }

  unref() {
    this.isWaitedFor = false;
    return this;
  }
}

/** @type {Set<Timer>} */
const timers = new Set();
/** As in Node, it stands still within one turn, so that timers fire in the order of their delays. */
let now = 0;

/** @param {Callback} run @param {unknown[]} values */
export function setTimeout(run, delay = 0, ...values) {
  return new Timer(run.bind(null, ...values), delay, false);
}

/** @param {Callback} run @param {unknown[]} values */
export function setInterval(run, delay = 0, ...values) {
  return new Timer(run.bind(null, ...values), delay, true);
}

/** @param {Callback} run @param {unknown[]} values */
export function setImmediate(run, ...values) {
  return setTimeout(run, 0, ...values);
}

/** @param {Timer} timer */
export function clear(timer) {
  timers.delete(timer);
}

/** False if there is none to wait for. */
export function runNextTimer() {
  const all = [...timers];
  if (!all.some((timer) => timer.isWaitedFor)) return false;
  const next = all.reduce((first, timer) => (timer.due < first.due ? timer : first));
  __native.sleep(next.notBefore - performance.now());
  now = Math.max(now, next.due);
  timers.delete(next);
  if (next.repeats) next.start();
  next.run();
  return true;
}
