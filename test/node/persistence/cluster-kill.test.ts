import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CLI_PATH } from '../../../scripts/system/paths.ts';
import { startCli } from '../../support/cli.ts';
import { createTestDir, readInfoNumber, reservePort, TestClient, waitUntil } from '../../support/index.ts';

/** Hash tags of the first, second and third shard. */
const TAGS = ['{b}', '{c}', '{a}'];
const WRITERS_PER_SHARD = 4;
const MAX_WRITES = 100_000;

const connect = (port: number) => TestClient.connect({ host: '127.0.0.1', port });

test('killing every node of the default cluster under load loses no acknowledged write', async () => {
  const dir = createTestDir();
  const port = await reservePort(6);
  writeFileSync(join(dir, 'cluster.yml'), `base-port: ${port}\nrouter-port: off\n`);
  onTestFinished(() => void execFileSync(process.execPath, [CLI_PATH, 'down'], { cwd: dir }));
  const first = startCli(['up'], dir);
  await first.waitForOutput('Ctrl-C');
  const nodes = await Promise.all([0, 1, 2, 3, 4, 5].map((i) => connect(port + i)));
  const pids = await Promise.all(nodes.map((node) => readInfoNumber(node, 'process_id')));

  const writers = TAGS.flatMap((tag, shard) =>
    Array.from({ length: WRITERS_PER_SHARD }, (_, i) => ({ key: `${tag}${i}`, port: port + shard, acknowledged: 0 })),
  );
  const writing = Promise.allSettled(
    writers.map(async (writer) => {
      const client = await connect(writer.port);
      while (writer.acknowledged < MAX_WRITES) writer.acknowledged = await client.call<number>('INCR', writer.key);
    }),
  );
  await waitUntil(() => writers.every(({ acknowledged }) => acknowledged > 50), { description: 'the load to build' });
  for (const pid of pids) process.kill(pid, 'SIGKILL');
  await Promise.all([writing, first.finished]);

  await startCli(['up'], dir).waitForOutput('Ctrl-C');
  for (const writer of writers) {
    let client = await connect(writer.port);
    const movedTo = /^-MOVED .*:(\d+)/.exec(await client.send('GET', writer.key));
    if (movedTo !== null) client = await connect(Number(movedTo[1]));
    expect(Number(await client.call('GET', writer.key)) - writer.acknowledged).toBeOneOf([0, 1]);
  }
});
