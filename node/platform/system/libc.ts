/** The calls into the C library for which Node has no API. This is the only file that uses `node:ffi`. */
import { getSystemErrorMessage, getSystemErrorName } from 'node:util';

const LOCK_EX = 2;
const LOCK_NB = 4;

/** Suppresses the warning that the module is experimental, on which a user cannot act. */
function loadFfi(): typeof import('node:ffi') {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return process.getBuiltinModule('node:ffi');
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** Takes an exclusive `flock`, which lasts until the descriptor is closed. Throws EAGAIN if it is held elsewhere. */
export function lockExclusively(descriptor: number): void {
  const ffi = loadFfi();
  using libc = ffi.dlopen(null);
  const flock = libc.lib.getFunction('flock', { arguments: ['int32', 'int32'], return: 'int32' });
  const errnoSymbol = process.platform === 'darwin' ? '__error' : '__errno_location';
  const errnoAddress = libc.lib.getFunction(errnoSymbol, { arguments: [], return: 'pointer' })();
  if (flock(descriptor, LOCK_EX | LOCK_NB) === 0) return;
  const errno = -ffi.getInt32(errnoAddress);
  const code = getSystemErrorName(errno);
  throw Object.assign(new Error(`${code}: ${getSystemErrorMessage(errno)}, flock`), { code, errno });
}
