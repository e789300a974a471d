/**
 * The call stack of the running script.
 *
 * A task does not call another: it yields it, and the loop here runs it. So Lua's
 * recursion takes none of JavaScript's stack, a tail call takes no frame, a coroutine is a saved slice of this stack,
 * and a script can yield between any two steps.
 */
import { createOutOfMemoryError } from './memory.ts';
import {
  type Coroutine,
  formatPosition,
  isTask,
  LuaError,
  type Outcome,
  type Site,
  TASK_METHODS,
  type Values,
  vm,
} from './values.ts';

const MAX_FRAMES = 20_000;
const FUEL_PER_STEP = 20;
// Every generator function has a prototype of its own, so looking these up on a task would be slow.
const { next: resumeTask, throw: throwIntoTask } = TASK_METHODS;

/** V8 throws a RangeError for a string or a Map that is too large. Any other error is a bug, and is rethrown. */
export function asLuaError(error: unknown): LuaError {
  if (error instanceof LuaError) return error;
  if (error instanceof RangeError) return createOutOfMemoryError();
  throw error;
}

export function beginScript(outcome: Outcome): void {
  vm.pending = outcome;
}

/** Runs the script. Returns true when it has finished, and false when the fuel is used up. */
export function continueScript(): boolean {
  const { frames, callSites } = vm;
  let outcome = vm.pending;
  let failure: LuaError | undefined;
  for (;;) {
    if (isTask(outcome)) {
      if (frames.length >= MAX_FRAMES) failure = new LuaError(`${formatPosition(vm.site)}stack overflow`);
      else {
        frames.push(outcome);
        callSites.push(vm.site);
      }
      outcome = undefined;
    }
    if (failure === undefined && (frames.length === 0 || (vm.fuel -= FUEL_PER_STEP) < 0)) {
      vm.pending = outcome;
      return frames.length === 0;
    }
    if (frames.length === 0) throw failure;
    const topFrame = frames[frames.length - 1];
    try {
      const step =
        failure === undefined ? resumeTask.call(topFrame, outcome as Values) : throwIntoTask.call(topFrame, failure);
      failure = undefined;
      outcome = step.value;
      if (!step.done) continue;
    } catch (error) {
      failure = asLuaError(error);
      outcome = undefined;
    }
    frames.pop();
    const site = callSites.pop() as Site;
    if (!isTask(outcome)) vm.site = site;
  }
}

/** Empties the stack, and returns the result of a script that has finished. */
export function endScript(): Values {
  const values = vm.pending as Values;
  vm.pending = undefined;
  if (vm.frames.length > 0) vm.frames.length = vm.callSites.length = 0;
  vm.coroutine = undefined;
  return values;
}

/** Level 1 is the running function, 2 its caller, and so on. */
export function getSiteAtLevel(level: number): Site | undefined {
  return level === 1 ? vm.site : vm.callSites[vm.callSites.length - level + 1];
}

/** Pushes a coroutine's frames, so that the next yielded value goes to it. */
export function enterCoroutine(coroutine: Coroutine): void {
  coroutine.base = vm.frames.length;
  vm.fuel -= coroutine.frames.length;
  vm.frames.push(...coroutine.frames.splice(0));
  vm.callSites.push(...coroutine.callSites.splice(0));
}

/** Saves and removes a coroutine's frames, so that the next yielded value goes to its resumer. */
export function leaveCoroutine(coroutine: Coroutine): void {
  coroutine.frames = vm.frames.splice(coroutine.base);
  coroutine.callSites = vm.callSites.splice(coroutine.base);
}
