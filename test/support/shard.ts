/** Helpers that inspect the nodes of a real shard and inject faults into them. */
import { cpSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parseInfo } from '../../node/protocol/info-text.ts';
import { waitUntil } from '../../scripts/system/wait-until.ts';
import { runCli } from './cli.ts';
import { createTestDir } from './scope.ts';
import type { TestServer } from './server.ts';

export async function callNode<T = string>(server: TestServer, ...args: (string | number)[]): Promise<T> {
  const client = await server.connect();
  return client.call<T>(...args).finally(() => client.abandon());
}

export async function readClusterInfo(server: TestServer): Promise<Record<string, string>> {
  return parseInfo(await callNode(server, 'CLUSTER', 'INFO'));
}

export function waitForClusterField(server: TestServer, name: string, expected: string | RegExp): Promise<unknown> {
  const isMatch = async () => (await readClusterInfo(server))[`cluster_${name}`].match(expected) !== null;
  return waitUntil(isMatch, { description: `cluster_${name} on port ${server.port} to match ${expected}` });
}

/** Resolves to the primary, once it serves with all of `nodes` in sync. */
export async function waitForHealthyShard(nodes: TestServer[]): Promise<TestServer> {
  let states: string[] = [];
  const isHealthy = async () => {
    states = (await Promise.all(nodes.map(readClusterInfo))).map((info) => info.cluster_shard_state);
    return states.includes('serving') && states.filter((state) => state === 'in-sync').length === nodes.length - 1;
  };
  await waitUntil(isHealthy, { description: 'a primary with its replicas in sync' });
  return nodes[states.indexOf('serving')];
}

function listKeys(start: number, end: number, tag: string): string[] {
  return Array.from({ length: end - start }, (_, index) => `{${tag}}:${start + index}`);
}

/** Writes in batches of ten and awaits each, so the AOF has many commit groups. The hash tag `b` is in slot 3300. */
export async function writeKeys(server: TestServer, start: number, end: number, tag = 'b'): Promise<void> {
  const client = await server.connect();
  for (let first = start; first < end; first += 10) {
    const keys = listKeys(first, Math.min(first + 10, end), tag);
    await Promise.all(keys.map((key) => client.call('SET', key, `value of ${key}`)));
  }
}

export async function expectKeys(server: TestServer, keyCount: number, tag = 'b'): Promise<void> {
  const keys = listKeys(0, keyCount, tag);
  expect(await callNode(server, 'MGET', ...keys)).toEqual(keys.map((key) => `value of ${key}`));
}

export async function killAll(nodes: TestServer[]): Promise<void> {
  // Pause all nodes first, so that none reacts to another's exit.
  for (const node of nodes) await node.kill('SIGSTOP');
  await Promise.all(nodes.map((node) => node.kill()));
}

export async function restartAll(nodes: TestServer[]): Promise<void> {
  await Promise.all(nodes.map((node) => node.restart()));
}

/** Copies the node's file or directory `name`, and returns a function that restores the copy. */
export function backUp(server: TestServer, name: string): () => void {
  const [path, backupPath] = [join(server.dir, name), join(createTestDir(), name)];
  cpSync(path, backupPath, { recursive: true });
  return () => {
    rmSync(path, { recursive: true });
    cpSync(backupPath, path, { recursive: true });
  };
}

export function findLastAofPart(server: TestServer): string {
  const directory = join(server.dir, 'appendonlydir');
  return join(directory, readdirSync(directory).findLast((name) => name.endsWith('.incr.aof')) as string);
}

export function listQuarantines(server: TestServer): string[] {
  return readdirSync(server.dir).flatMap((name) => (name.startsWith('quarantine-') ? join(server.dir, name) : []));
}

export function runStatus(server: TestServer): ReturnType<typeof runCli> {
  return runCli(['status', '--seed', `${server.host}:${server.port}`]);
}
