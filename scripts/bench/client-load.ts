/**
 * Benchmarks one client library: `client-load.js LIBRARY PORT REQUESTS`. Its last output line is the timings as JSON.
 */
import { LOOPBACK } from '../system/ports.ts';

export interface Timing {
  name: string;
  /** The target ratio. */
  ratio: number;
  cpuNs: number;
  perSecond: number;
}

export type LibraryName = 'slotkeep' | 'node-redis' | 'ioredis' | 'glide';

interface Library {
  get(key: string): Promise<unknown>;
  set(key: string, value: string): Promise<unknown>;
}

const WARM_UP_SHARE = 0.3;
/** `share` is the fraction of REQUESTS to send, and `keys` the number of keys used. */
const SIZES = [
  { suffix: '', valueBytes: 16, share: 1, keys: 10_000, inFlight: 256, ratio: 2 },
  { suffix: ', 1 KB', valueBytes: 1024, share: 0.1, keys: 10_000, inFlight: 256, ratio: 1 },
  { suffix: ', 1 MB, 4 in flight', valueBytes: 1024 * 1024, share: 0.0004, keys: 16, inFlight: 4, ratio: 1 },
];
const KEYS = Array.from({ length: 10_000 }, (_, i) => `key:${String(i).padStart(12, '0')}`);

/** Each library uses its defaults, with automatic pipelining enabled where it is optional. */
const LIBRARIES: Record<LibraryName, (port: number) => Promise<Library>> = {
  slotkeep: async (port) => (await import('../../client/index.ts')).createClient(`redis://${LOOPBACK}:${port}`),
  'node-redis': async (port) => (await import('redis')).createClient({ socket: { host: LOOPBACK, port } }).connect(),
  ioredis: async (port) => new (await import('ioredis')).Redis({ host: LOOPBACK, port, enableAutoPipelining: true }),
  glide: async (port) =>
    (await import('@valkey/valkey-glide')).GlideClient.createClient({
      addresses: [{ host: LOOPBACK, port }],
      requestTimeout: 10_000,
    }),
};

async function sendRequests(
  requests: number,
  { keys, inFlight }: (typeof SIZES)[number],
  send: (key: string) => Promise<unknown>,
  expected: string,
): Promise<void> {
  let sentCount = 0;
  const sendSequentially = async () => {
    while (sentCount < requests) {
      const reply = await send(KEYS[sentCount++ % keys]);
      if (reply !== expected) throw new Error(`An unexpected reply: ${String(reply).slice(0, 100)}`);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, sendSequentially));
}

async function measureRequests(name: string, ...sendArgs: Parameters<typeof sendRequests>): Promise<Timing> {
  const [requests, size, ...rest] = sendArgs;
  await sendRequests(requests * WARM_UP_SHARE, size, ...rest);
  const startedAtMs = performance.now();
  const cpuUsageBefore = process.cpuUsage();
  await sendRequests(...sendArgs);
  const { user, system } = process.cpuUsage(cpuUsageBefore);
  return {
    name,
    ratio: size.ratio,
    cpuNs: ((user + system) * 1000) / requests,
    perSecond: (requests * 1000) / (performance.now() - startedAtMs),
  };
}

const [name, port, requests] = process.argv.slice(2);
const library = await LIBRARIES[name as LibraryName](Number(port));
const timings: Timing[] = [];
for (const size of SIZES) {
  const [count, value] = [Math.ceil(Number(requests) * size.share), 'v'.repeat(size.valueBytes)];
  timings.push(await measureRequests(`SET${size.suffix}`, count, size, (key) => library.set(key, value), 'OK'));
  timings.push(await measureRequests(`GET${size.suffix}`, count, size, (key) => library.get(key), value));
}
process.stdout.write(`${JSON.stringify(timings)}\n`, () => process.exit());
