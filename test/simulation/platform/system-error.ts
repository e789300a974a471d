/** Errors in the form that Node gives to failed system calls. */
import { constants } from 'node:os';

export function createSystemError(code: keyof typeof constants.errno, target: string): Error {
  return Object.assign(new Error(`${code}: ${target}`), { code, errno: -constants.errno[code] });
}
