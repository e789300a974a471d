/**
 * A cluster on three "hosts": network namespaces that this test makes, joined by a bridge in a fourth.
 * No interface is added to the machine's own network, and none of the four has a route out.
 */
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { CLI_PATH } from '../../scripts/system/paths.ts';
import { findReferenceProgram } from '../../scripts/system/reference-programs.ts';
import { RunningCommand } from '../support/cli.ts';
import { createTestDir, waitUntil } from '../support/index.ts';

const PASSWORD = 'sesame';
const DIES_WITH_PARENT = ['setpriv', '--pdeathsig', 'KILL'];
const SECURED = ['--cluster-secret', 'hush', '--requirepass', PASSWORD, '--primaryauth', PASSWORD];

/**
 * Creates an anonymous network namespace, kept alive by a process that exits when its stdin closes. The namespace
 * therefore disappears even if this process is killed.
 */
async function createNamespace(unshare: string[]): Promise<string> {
  const holder = new RunningCommand([...unshare, '--net', 'sh', '-c', 'echo "$$ holds"; exec cat']);
  await holder.waitForOutput('holds');
  return holder.stdout.split(' ')[0];
}

function wrapInNamespace(holderPid: string, ...args: string[]): string[] {
  return ['nsenter', '--target', holderPid, '--user', '--net', '--preserve-credentials', ...args];
}

function runIp(holderPid: string, command: string): void {
  const [program, ...args] = wrapInNamespace(holderPid, 'ip', ...command.split(' '));
  execFileSync(program, args);
}

async function createHosts() {
  // A new user namespace lets the test run without root.
  const bridge = await createNamespace(['unshare', '--map-root-user']);
  runIp(bridge, 'link add name switch up type bridge');
  const createHost = async (number: number) => {
    const namespace = await createNamespace(wrapInNamespace(bridge, 'unshare'));
    // A range that is reserved for documentation.
    const address = `192.0.2.${number}`;
    runIp(bridge, `link add name port${number} up master switch type veth peer name wire netns ${namespace}`);
    for (const args of ['link set lo up', `address add ${address}/24 dev wire`, 'link set wire up'])
      runIp(namespace, args);
    const start = (...args: string[]) => {
      return new RunningCommand(wrapInNamespace(namespace, 'env', `SLOTKEEP_PASSWORD=${PASSWORD}`, ...args));
    };
    const slotkeep = (...args: string[]) => start(process.execPath, CLI_PATH, ...args);
    return {
      address,
      node: `${address}:6379`,
      slotkeep: (...args: string[]) => slotkeep(...args).finished,
      setLink: (state: 'up' | 'down') => runIp(bridge, `link set port${number} ${state}`),
      async serve(...flags: string[]) {
        const locationFlags = ['--dir', createTestDir(), '--bind', '*', '--cluster-enabled', 'yes'];
        const command = [...DIES_WITH_PARENT, process.execPath, CLI_PATH, 'server', ...locationFlags, ...flags];
        const server = new RunningCommand(wrapInNamespace(namespace, ...command));
        await server.waitForOutput('Ready');
      },
      async cli(host: string, ...args: string[]) {
        const { stdout, stderr } = await start(findReferenceProgram('valkey-cli'), '-t', '2', '-h', host, ...args)
          .finished;
        return (stdout + stderr).trim();
      },
    };
  };
  return Promise.all([1, 2, 3].map(createHost));
}

test('without a password and a secret, a wildcard bind accepts no other host', async () => {
  const [one, two] = await createHosts();
  await one.serve();
  expect(await one.cli('127.0.0.1', 'PING')).toBe('PONG');
  expect(await two.cli(one.address, 'PING')).toMatch(/^DENIED Slotkeep is running in protected mode/);
  expect(await two.cli(one.address, '-p', '16379', 'PING')).toContain('Connection refused');
  expect(await one.cli('127.0.0.1', 'CLUSTER', 'MEET', two.address, '6379')).toContain('only with a secret');
});

test('three hosts form a cluster, and a link failure causes a failover without data loss', async () => {
  const hosts = await createHosts();
  const [one, two, three] = hosts;
  await Promise.all(hosts.map((host) => host.serve(...SECURED, '--sentinel-service-name', 'main')));
  const runCommand = (from: typeof one, to: typeof one, ...args: string[]) =>
    from.cli(to.address, '--no-auth-warning', '-a', PASSWORD, ...args);
  const succeeded = { code: 0, stderr: '' };

  expect(await two.cli(one.address, 'PING')).toMatch(/^NOAUTH/);
  expect(await two.slotkeep('rebalance', '--seed', one.node)).toMatchObject(succeeded);
  for (const { node } of [two, three]) {
    expect(await two.slotkeep('add-node', node, '--replica', '--seed', one.node)).toMatchObject(succeeded);
  }
  const { shards } = JSON.parse((await three.slotkeep('status', two.node, '--json')).stdout);
  expect(shards).toMatchObject([{ nodes: hosts.map(({ node }) => ({ address: node })) }]);
  expect(await runCommand(three, one, 'SET', 'k', 'before')).toBe('OK');
  await waitUntil(async () => (await runCommand(two, two, 'SENTINEL', 'CKQUORUM', 'main')).startsWith('OK 3'));

  one.setLink('down');
  expect(await runCommand(one, one, 'SET', 'k', 'cut off')).not.toBe('OK');
  const newPrimary = await waitUntil(async () => {
    const reply = await runCommand(two, two, 'SENTINEL', 'get-master-addr-by-name', 'main');
    return [two, three].find(({ address }) => reply === `${address}\n6379`);
  });
  expect(await runCommand(two, newPrimary, 'APPEND', 'k', ' after')).toBe('12');
  const degraded = await two.slotkeep('status', two.node);
  expect(degraded).toMatchObject({ code: 2, stdout: expect.stringContaining('2 of 3 nodes') });

  one.setLink('up');
  await waitUntil(async () => (await two.slotkeep('status', one.node)).code === 0, { timeoutMs: 40_000 });
  await expect.poll(() => runCommand(two, one, 'GET', 'k')).toBe('before after');
}, 120_000);
