/** Linux facilities for the benchmark: CPU affinity, and a process's CPU time and memory from /proc. */
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { UserError } from '../terminal/user-error.ts';

function readStatusField(pid: number | 'self', name: string): string {
  return readFileSync(`/proc/${pid}/status`, 'utf8').split(`${name}:`)[1].split('\n')[0].trim();
}

/** Returns the first and last allowed core, because adjacent ones are more often hyperthreads of one physical core. */
export function chooseCores(): { server: string; generator: string } {
  if (!existsSync('/proc/self/schedstat')) throw new UserError('The benchmark reads /proc, so it runs on Linux only.');
  const cores = readStatusField('self', 'Cpus_allowed_list').split(/[,-]/);
  if (cores.length < 2) throw new UserError('The benchmark needs two cores: one for the server, one for the load.');
  return { server: cores[0], generator: cores[cores.length - 1] };
}

/** Wraps `command` to run on the core of `role`. taskset execs the command, so the pid is the command's. */
export function pinToCore(role: 'server' | 'generator', command: string[]): string[] {
  return ['taskset', '-c', chooseCores()[role], ...command];
}

/** Keeps this process's main thread off the server's core while it generates load itself. */
export async function runOnGeneratorCore<T>(work: () => Promise<T>): Promise<T> {
  const allowedCores = readStatusField('self', 'Cpus_allowed_list');
  const setAffinity = (cores: string) => execFileSync('taskset', ['-cp', cores, String(process.pid)]);
  setAffinity(chooseCores().generator);
  try {
    return await work();
  } finally {
    setAffinity(allowedCores);
  }
}

/** Returns the user and kernel time of all threads. schedstat counts nanoseconds; stat has only ticks of 10 ms. */
export function readCpuTimeNs(pid: number): number {
  const readThreadNs = (thread: string) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + readThreadNs(thread), 0);
}

/** Returns the CPU time of exited children, such as the fork in which a reference server saves. */
export function readChildrenCpuTimeNs(pid: number): number {
  const [userTicks, kernelTicks] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(13, 15);
  return (Number(userTicks) + Number(kernelTicks)) * 1e7;
}

export function readResidentBytes(pid: number): number {
  return Number.parseInt(readStatusField(pid, 'VmRSS'), 10) * 1024;
}

export function readPeakResidentBytes(pid: number): number {
  return Number.parseInt(readStatusField(pid, 'VmHWM'), 10) * 1024;
}

export function resetPeakResident(pid: number): void {
  writeFileSync(`/proc/${pid}/clear_refs`, '5');
}
