/** Runs the command-line tools of Valkey and Redis. A missing tool fails the test with installation instructions. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { findReferenceProgram, type ReferenceProgram } from '../../scripts/system/reference-programs.ts';

export { findReferenceProgram };

/** Resolves to the tool's stdout. Rejects if its exit code is not 0. */
export async function runReferenceTool(
  program: ReferenceProgram,
  args: (string | number)[],
  input = '',
): Promise<string> {
  const running = promisify(execFile)(findReferenceProgram(program), args.map(String), {
    timeout: 50_000,
    maxBuffer: 64 * 1024 * 1024,
  });
  running.child.stdin?.end(input || undefined);
  // The tools print most errors to stdout, which execFile omits from the error message.
  const { stdout } = await running.catch((error: Error & { stdout: string }) => {
    error.message += error.stdout.slice(-2000);
    throw error;
  });
  return stdout;
}
