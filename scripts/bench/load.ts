/**
 * Generates load with valkey-benchmark, pinned to the other core.
 *
 * A command is written as space-separated arguments, and ` ; ` joins several into a sequence.
 * Each `__rand_int__` becomes its own 12-digit number below `range`, and `__rand_1st__` one that is
 * the same throughout the sequence. So `key:__rand_int__` is 16 bytes, as `__data__` is.
 */
import { LOOPBACK } from '../system/ports.ts';
import { findReferenceProgram } from '../system/reference-programs.ts';
import { UserError } from '../terminal/user-error.ts';
import { pinToCore, readCpuTimeNs, readResidentBytes } from './machine.ts';
import { startProcess } from './resources.ts';
import type { Measurement } from './row.ts';
import type { BenchmarkServer } from './server.ts';

export const GET_COMMAND = 'GET key:__rand_int__';
export const SET_COMMAND = 'SET key:__rand_int__ __data__';
export const KEY_BYTES = 16;
export const VALUE_BYTES = 16;
export const CONNECTIONS = 50;
export const WARM_UP_SHARE = 0.3;
export const MEBIBYTE = 1024 * 1024;

export interface Load {
  command: string;
  /** The number of distinct random keys. */
  range: number;
  /** Each command of a sequence counts, here and in `pipeline`. */
  requests: number;
  pipeline: number;
  connections?: number;
  /** The size of `__data__`, if not VALUE_BYTES. */
  valueBytes?: number;
  /** If true, placeholder values count up from 0 instead of being random. */
  isSequential?: boolean;
}

export interface LoadResult {
  /** The requested count, rounded up to a multiple of the pipeline size. */
  requests: number;
  maxMs: number;
  details: Record<string, number>;
}

const countCommands = (command: string) => command.split(' ; ').length;

export async function runLoad({ port, tls }: BenchmarkServer, load: Load): Promise<LoadResult> {
  const { command, range, connections = CONNECTIONS, valueBytes = VALUE_BYTES } = load;
  const sequencesPerBatch = Math.ceil(load.pipeline / countCommands(command));
  const batchSize = sequencesPerBatch * countCommands(command);
  const requests = Math.ceil(load.requests / batchSize) * batchSize;
  const transportArgs = tls ? ['-p', tls.port, '--tls', '--cacert', tls.certFile] : ['-p', port];
  const options = [
    '-h',
    LOOPBACK,
    ...transportArgs,
    '-c',
    connections,
    '-P',
    sequencesPerBatch,
    '-n',
    requests,
    '-r',
    range,
  ];
  const args = [...options, '-d', valueBytes, '--csv', ...(load.isSequential ? ['--sequential'] : [])].map(String);
  const program = startProcess(
    pinToCore('generator', [findReferenceProgram('valkey-benchmark'), ...args, '--', ...command.split(' ')]),
  );
  // valkey-benchmark stops at the first error reply, so a rejected command is never timed as a fast one.
  if ((await program.exited) !== 0) {
    const errorLine = program
      .readOutput()
      .split('\n')
      .findLast((line) => line !== '' && !line.startsWith('"'));
    throw new UserError(`valkey-benchmark failed on "${command}": ${errorLine}`);
  }
  const columns = program
    .readLastLines()
    .split(',')
    .map((cell) => Number(cell.replaceAll('"', '')));
  const [requestsPerS, , , p50Ms, , p99Ms, maxMs] = columns.slice(-7);
  return { requests, maxMs, details: { 'requests/s': requestsPerS, 'p50 ms': p50Ms, 'p99 ms': p99Ms } };
}

/** Runs a command exactly once for each number below `count`, with that number in all of its placeholders. */
export async function fillServer(
  instance: BenchmarkServer,
  command: string,
  count: number,
  valueBytes?: number,
): Promise<void> {
  let sequencesPerBatch = 500;
  while (count % sequencesPerBatch !== 0) sequencesPerBatch--;
  const commandsPerSequence = countCommands(command);
  const sizes = {
    range: count,
    requests: count * commandsPerSequence,
    pipeline: sequencesPerBatch * commandsPerSequence,
  };
  // In sequential mode each __rand_int__ would advance the shared counter and skip numbers.
  const sequentialCommand = command.replaceAll('__rand_int__', '__rand_1st__');
  await runLoad(instance, { command: sequentialCommand, ...sizes, valueBytes, connections: 1, isSequential: true });
}

/** Measures nanoseconds of server CPU per request, after a warm-up with the same load. */
export async function measureCpu(
  instance: BenchmarkServer,
  load: Load,
): Promise<Pick<Measurement, 'value' | 'details'>> {
  await runLoad(instance, { ...load, requests: load.requests * WARM_UP_SHARE });
  const beforeNs = readCpuTimeNs(instance.pid);
  const { requests, details } = await runLoad(instance, load);
  return { value: (readCpuTimeNs(instance.pid) - beforeNs) / requests, details };
}

/** Warms up the JIT for a fill. Each pass stores little, so the measured fill has almost no freed memory to reuse. */
async function warmUpFill(instance: BenchmarkServer, command: string, count: number): Promise<void> {
  for (let pass = 0; pass < 10; pass++) {
    await fillServer(instance, command, Math.ceil(count / 500));
    await instance.connection.call('FLUSHALL', 'SYNC');
  }
}

/** Measures the growth in resident bytes per execution of `command`. The details include the empty server's size. */
export async function measureResident(
  instance: BenchmarkServer,
  command: string,
  count: number,
): Promise<Pick<Measurement, 'value' | 'details'>> {
  await warmUpFill(instance, command, count);
  const emptyBytes = readResidentBytes(instance.pid);
  await fillServer(instance, command, count);
  const fullBytes = readResidentBytes(instance.pid);
  const details = { 'empty MiB': emptyBytes / MEBIBYTE, 'full MiB': fullBytes / MEBIBYTE };
  return { value: (fullBytes - emptyBytes) / count, details };
}

/** A server that stores the keys. In the row `router` it differs from the benchmarked process. */
export type Store = Pick<BenchmarkServer, 'connection'>;

/** Throws unless `stores` hold `count` keys in total, since per-key figures would otherwise be wrong. */
export async function requireKeys(stores: Store | Store[], count: number): Promise<void> {
  let storedKeyCount = 0;
  for (const { connection } of [stores].flat()) storedKeyCount += Number(await connection.call('DBSIZE'));
  if (storedKeyCount !== count)
    throw new UserError(`The server holds ${storedKeyCount} keys where ${count} were written.`);
}
