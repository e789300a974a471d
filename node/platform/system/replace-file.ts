/**
 * Replaces a small file atomically: after an error or a power loss it has either its old or its new content. Data
 * files, which are streamed, use `TempFile`.
 *
 * The steps are a generator of system calls, so that one implementation serves both a command inside a transaction,
 * which cannot await, and a caller that must not block the event loop.
 */
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { promisify } from 'node:util';
import type { ReplaceOptions } from '../disk.ts';

type SyncFunctions = { [Key in keyof typeof fs as Key extends `${infer Name}Sync` ? Name : never]: (typeof fs)[Key] };
type SystemCall = [name: keyof SyncFunctions & keyof typeof fs, ...args: unknown[]];
type Steps<Result = void> = Generator<SystemCall, Result, unknown>;
type FileFunction = (...args: unknown[]) => unknown;

const OWNER_READ_WRITE = 0o600;
const OWNER_BITS = 0o700;
const PERMISSION_BITS = 0o777;

/** Returns undefined if the call fails with one of `errorCodes`. */
function* callIgnoring(errorCodes: string[], ...call: SystemCall): Steps<unknown> {
  try {
    return yield call;
  } catch (error) {
    if (!errorCodes.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
  }
}

/** Unlike `realpath`, this also follows a link whose target does not exist. */
function* resolveLinks(path: string): Steps<string> {
  const realPath = (yield* callIgnoring(['ENOENT'], 'realpath', path)) as string | undefined;
  if (realPath !== undefined) return realPath;
  const target = (yield* callIgnoring(['ENOENT'], 'readlink', path)) as string | undefined;
  if (target === undefined) return path;
  return yield* resolveLinks(resolve((yield ['realpath', dirname(path)]) as string, target));
}

function* syncDirectory(directory: string): Steps {
  // Windows cannot open a directory, and journals the rename by itself.
  if (process.platform === 'win32') return;
  const descriptor = yield ['open', directory, 'r'];
  try {
    yield ['fsync', descriptor];
  } finally {
    yield ['close', descriptor];
  }
}

function* runReplaceSteps(requestedPath: string, content: Buffer | string, options: ReplaceOptions): Steps {
  const { isPrivate = false, temporarySuffix = `.${randomUUID()}.tmp` } = options;
  const path = yield* resolveLinks(requestedPath);
  const oldStats = (yield* callIgnoring(['ENOENT'], 'stat', path)) as fs.Stats | undefined;
  if (oldStats && !oldStats.isFile()) throw new Error(`${requestedPath} is not a regular file`);

  const temporaryPath = path + temporarySuffix;
  yield* callIgnoring(['ENOENT'], 'unlink', temporaryPath);
  const descriptor = yield ['open', temporaryPath, 'wx', OWNER_READ_WRITE];
  try {
    try {
      yield ['writeFile', descriptor, content];
      if (oldStats) {
        // Only root may change the owner, and some file systems have neither owners nor modes.
        const ignoredCodes = ['EPERM', 'EINVAL', 'ENOTSUP', 'ENOSYS'];
        yield* callIgnoring(ignoredCodes, 'fchown', descriptor, -1, oldStats.gid);
        yield* callIgnoring(ignoredCodes, 'fchown', descriptor, oldStats.uid, -1);
        yield* callIgnoring(
          ignoredCodes,
          'fchmod',
          descriptor,
          oldStats.mode & (isPrivate ? OWNER_BITS : PERMISSION_BITS),
        );
      }
      yield ['fsync', descriptor];
    } finally {
      yield ['close', descriptor];
    }
    yield ['rename', temporaryPath, path];
  } catch (error) {
    yield* callIgnoring(['ENOENT'], 'unlink', temporaryPath);
    throw error;
  }
  yield* syncDirectory(dirname(path));
}

/** Resolves once `content` is durable at `path`, or at the target of that symbolic link. */
export async function replaceFile(path: string, content: Buffer | string, options: ReplaceOptions = {}): Promise<void> {
  const steps = runReplaceSteps(path, content, options);
  for (let step = steps.next(); !step.done;) {
    const [name, ...args] = step.value;
    step = await promisify(fs[name] as FileFunction)(...(args as [])).then(
      (result) => steps.next(result),
      (error) => steps.throw(error),
    );
  }
}

/** As `replaceFile`, but it blocks. */
export function replaceFileSync(path: string, content: Buffer | string, options: ReplaceOptions = {}): void {
  const steps = runReplaceSteps(path, content, options);
  for (let step = steps.next(); !step.done;) {
    const [name, ...args] = step.value;
    let result: unknown;
    try {
      result = (fs[`${name}Sync`] as FileFunction)(...args);
    } catch (error) {
      step = steps.throw(error);
      continue;
    }
    step = steps.next(result);
  }
}
