/** The cost of Slotkeep's defaults: SET on a shard whose primary and replica both fsync before each reply. */
import { formCluster, waitUntilSettled } from '../../admin/form-cluster.ts';
import { LOOPBACK, reservePorts } from '../../system/ports.ts';
import { waitUntil } from '../../system/wait-until.ts';
import { runLoad, SET_COMMAND } from '../load.ts';
import { pinToCore } from '../machine.ts';
import { startProcess, withTempDir } from '../resources.ts';
import type { Measurement, Row } from '../row.ts';
import { type BenchmarkServer, buildDefaultCommand, connectOnceListening, DURABLE } from '../server.ts';
import type { ServerName } from '../server-names.ts';

const KEYS = 1_000_000;
const RUN_GROWTH_FACTOR = 4;
const MIN_RUN_SECONDS = 1.5;
const CASES = [
  { name: 'SET, one connection', connections: 1, pipeline: 1, writes: 10_000 },
  { name: 'SET, no pipeline', connections: 50, pipeline: 1, writes: 100_000 },
  { name: 'SET, pipeline 128', connections: 50, pipeline: 128, writes: 2_000_000 },
];

type Case = (typeof CASES)[number];
type Work<T> = (instance: BenchmarkServer) => Promise<T>;

function withNode<T>(server: ServerName, core: 'server' | 'generator', settings: string[], work: Work<T>): Promise<T> {
  return withTempDir(async (dir) => {
    using reservation = await reservePorts();
    const { port } = reservation;

    await using program = startProcess(pinToCore(core, [...buildDefaultCommand(server, port, dir, true), ...settings]));
    return await work({ port, pid: program.pid, connection: await connectOnceListening(server, program, port) });
  });
}

function withShard<T>(server: ServerName, settings: string[], work: Work<T>): Promise<T> {
  // A reference server would otherwise wait five seconds for further replicas before its first sync.
  const nodeSettings = [...settings, '--repl-diskless-sync-delay', '0'];
  return withNode(server, 'server', nodeSettings, (primary) =>
    withNode(server, 'generator', nodeSettings, async (replica) => {
      const members = [primary, replica].map(({ port, connection }) => ({ host: LOOPBACK, port, connection }));
      await formCluster(members, 1);
      await waitUntilSettled(members);
      const isReady = async () => (await primary.connection.call('WAIT', 1, 10)) === 1;
      await waitUntil(isReady, { description: `the replica of ${server}` });
      return work(primary);
    }),
  );
}

/** If `usesWaitAof` is true, each pipeline ends with one WAITAOF, which is not counted. */
async function measureWriteRate(
  instance: BenchmarkServer,
  { connections, pipeline, writes }: Case,
  range: number,
  usesWaitAof: boolean,
) {
  const commands = [...Array(pipeline).fill(SET_COMMAND), ...(usesWaitAof ? ['WAITAOF 1 1 0'] : [])];
  const writeFraction = pipeline / commands.length;
  const load = { command: commands.join(' ; '), range, connections, pipeline: commands.length };
  // A reference server may take a second per WAITAOF, so the runs start small and grow. The earlier ones are the
  // warm-up.
  for (let count = connections * pipeline; ; count = Math.min(writes, count * RUN_GROWTH_FACTOR)) {
    const { details } = await runLoad(instance, { ...load, requests: count / writeFraction });
    const rate = details['requests/s'] * writeFraction;
    if (count >= writes || count / rate > MIN_RUN_SECONDS) return rate;
  }
}

export const row: Row = {
  title: 'time for each write that a primary and its replica have fsynced; with one connection, its latency',
  unit: 'ns',
  createTrials({ scaleCount, isSelected }) {
    const cases = CASES.filter(({ name }) => isSelected(name)).map((benchmarkCase) => ({
      ...benchmarkCase,
      writes: scaleCount(benchmarkCase.writes),
    }));
    const measureWriteRates = (server: ServerName, usesWaitAof: boolean) =>
      withShard(server, usesWaitAof ? DURABLE : [], async (instance) => {
        const rates: number[] = [];
        for (const benchmarkCase of cases)
          rates.push(await measureWriteRate(instance, benchmarkCase, scaleCount(KEYS), usesWaitAof));
        return rates;
      });
    const runTrial = async (server: ServerName): Promise<Measurement[]> => {
      const defaultRates = await measureWriteRates(server, false);
      const durableRates = server === 'slotkeep' ? defaultRates : await measureWriteRates(server, true);
      return cases.map(({ name }, index) => ({
        name,
        value: 1e9 / durableRates[index],
        target: { ratio: 1 },
        details: { 'writes/s': durableRates[index], 'writes/s on defaults': defaultRates[index] },
      }));
    };
    return cases.length === 0 ? [] : [runTrial];
  },
};
