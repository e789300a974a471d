/** The library `coroutine`. */
import { callFromLibrary } from '../operators.ts';
import { asLuaError, enterCoroutine, leaveCoroutine } from '../stack.ts';
import { Coroutine, fail, getAll, LuaError, type Task, type Value, vm } from '../values.ts';
import { type Arguments, type Library, throwBadArgument } from './arguments.ts';

function createCoroutine(...args: Value[]): Coroutine {
  return typeof args[0] === 'function' ? new Coroutine(args[0]) : throwBadArgument(0, 'Lua function expected');
}

function getCoroutineArg(args: Arguments): Coroutine {
  return args[0] instanceof Coroutine ? args[0] : throwBadArgument(0, 'coroutine expected');
}

function* resume(target: Coroutine, args: Arguments): Task {
  if (target.status !== 'suspended') return [false, `cannot resume ${target.status} coroutine`];
  const resumer = vm.coroutine;
  const hasStarted = target.frames.length > 0;
  if (resumer !== undefined) resumer.status = 'normal';
  target.status = 'running';
  vm.coroutine = target;
  enterCoroutine(target);
  try {
    return [true, ...getAll(yield hasStarted ? args : callFromLibrary(target.body, args))];
  } catch (error) {
    return [false, asLuaError(error).value];
  } finally {
    target.status = target.frames.length > 0 ? 'suspended' : 'dead';
    if (resumer !== undefined) resumer.status = 'running';
    vm.coroutine = resumer;
  }
}

function* resumeOrFail(target: Coroutine, args: Arguments): Task {
  const [succeeded, ...values] = getAll(yield resume(target, args));
  if (succeeded) return values;
  if (typeof values[0] === 'string') fail(values[0]);
  throw new LuaError(values[0]);
}

export const coroutine: Library = {
  create: createCoroutine,
  status: (...args) => getCoroutineArg(args).status,
  running: () => vm.coroutine,
  wrap(...args) {
    const wrapped = createCoroutine(...args);
    return (...values) => resumeOrFail(wrapped, values);
  },
  *resume(...args): Task {
    return yield resume(getCoroutineArg(args), args.slice(1));
  },
  *yield(...args): Task {
    if (vm.coroutine === undefined) throw new LuaError('attempt to yield across metamethod/C-call boundary');
    leaveCoroutine(vm.coroutine);
    return yield args;
  },
};
