/** The current process. */
import type { EventEmitter } from 'node:events';
import { getHeapStatistics } from 'node:v8';
import type { Host, LogDestination } from '../platform.ts';

export const NODE_VERSION = process.versions.node;

/** Node raises the soft limit to the hard limit at startup, and exposes it only in its diagnostic report. */
function readDescriptorLimit(): number {
  // The report would otherwise look up the host name of every socket.
  Object.assign(process.report, { excludeNetwork: true });
  const { userLimits } = process.report.getReport() as { userLimits?: { open_files: { soft: number | 'unlimited' } } };
  const limit = userLimits?.open_files.soft;
  return typeof limit === 'number' ? limit : Number.POSITIVE_INFINITY;
}

/** Formats the log for reading if the output is a terminal, and writes JSON lines otherwise. */
async function openStandardOutput(): Promise<LogDestination> {
  const stream: LogDestination & EventEmitter = process.stdout.isTTY
    ? (await import('pino-pretty')).default({ sync: true, ignore: 'pid' })
    : (await import('pino')).default.destination({ dest: process.stdout.fd, sync: true });
  // A log that cannot be written, as on a closed terminal, must not stop the node.
  stream.on('error', () => {});
  return stream;
}

export const systemHost: Host = {
  processId: process.pid,
  executablePath: process.argv[1],
  get workingDirectory() {
    return process.cwd();
  },
  isOrphaned: () => process.send !== undefined && !process.connected,
  readCpuUsage() {
    const { user, system } = process.cpuUsage();
    return { userMicros: user, systemMicros: system };
  },
  readMemoryUsage: () => ({
    residentBytes: process.memoryUsage.rss(),
    heapUsedBytes: getHeapStatistics().used_heap_size,
  }),
  readEventLoopUsage: () => ({
    iterationCount: performance.nodeTiming.uvMetricsInfo.loopCount,
    busyMicros: performance.eventLoopUtilization().active * 1000,
  }),
  readDescriptorLimit,
  openStandardOutput,
};
