/** Starts the server under measurement. Slotkeep, Valkey and Redis get the same settings. */
import { join } from 'node:path';
import { Connection } from '../../router/core/index.ts';
import { formCluster, waitUntilSettled } from '../admin/form-cluster.ts';
import type { ManagedProcess } from '../system/managed-process.ts';
import { CLI_COMMAND } from '../system/paths.ts';
import { LOOPBACK, reservePorts } from '../system/ports.ts';
import { findReferenceProgram } from '../system/reference-programs.ts';
import { UserError } from '../terminal/user-error.ts';
import { pinToCore } from './machine.ts';
import { startProcess, withTempDir } from './resources.ts';
import type { ServerName } from './server-names.ts';

export interface BenchmarkServer {
  port: number;
  pid: number;
  connection: Connection;
  /** If set, the load generator connects here instead of to `port`. */
  tls?: { port: number; certFile: string };
}

/** A `slotless` node is in cluster mode, and belongs to no cluster yet. */
export type Mode = 'cluster' | 'slotless' | 'standalone' | 'durable' | 'tls';

export const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'always'];

export function getServerProgram(server: ServerName): string[] {
  return server === 'slotkeep' ? [...CLI_COMMAND, 'server'] : [findReferenceProgram(`${server}-server`)];
}

/** Returns the command for a server with its default persistence settings. */
export function buildDefaultCommand(server: ServerName, port: number, dir: string, isCluster: boolean): string[] {
  const locationArgs = ['--bind', LOOPBACK, '--port', String(port), '--dir', dir];
  return [...getServerProgram(server), ...locationArgs, '--cluster-enabled', isCluster ? 'yes' : 'no'];
}

/** Returns the command for a server without persistence. */
export function buildServerCommand(server: ServerName, port: number, dir: string, isCluster: boolean): string[] {
  return [...buildDefaultCommand(server, port, dir, isCluster), '--appendonly', 'no', '--save', ''];
}

export async function connectOnceListening(server: string, program: ManagedProcess, port: number): Promise<Connection> {
  const tryConnect = () => Connection.open({ host: LOOPBACK, port }).catch(() => undefined);
  const connection = await program.waitUntilReady(tryConnect, { description: `${server} to listen on port ${port}` });
  if (!connection) throw new UserError(`${server} exited before it listened: ${program.readLastLines()}`);
  return connection;
}

/** Creates a self-signed certificate, and returns the settings that use it. */
async function prepareTls(port: number, dir: string): Promise<{ port: number; certFile: string; settings: string[] }> {
  const [certFile, keyFile] = [join(dir, 'cert.pem'), join(dir, 'key.pem')];
  const request = `req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=${LOOPBACK}`.split(' ');
  const openssl = startProcess(['openssl', ...request, '-out', certFile, '-keyout', keyFile]);
  if ((await openssl.exited) !== 0)
    throw new UserError(`openssl could not make a certificate: ${openssl.readLastLines()}`);
  const files = ['--tls-cert-file', certFile, '--tls-key-file', keyFile];
  return { port, certFile, settings: ['--tls-port', String(port), ...files, '--tls-auth-clients', 'no'] };
}

/** Runs `work` on a new server that is pinned to its core. In cluster mode that one node owns every slot. */
export function withServer<T>(
  server: ServerName,
  mode: Mode,
  work: (instance: BenchmarkServer) => Promise<T>,
): Promise<T> {
  return withTempDir((dir) => withServerIn(dir, server, mode, work));
}

/** Like `withServer`, but uses the existing files in `dir`. */
export async function withServerIn<T>(
  dir: string,
  server: ServerName,
  mode: Mode,
  work: (instance: BenchmarkServer) => Promise<T>,
): Promise<T> {
  using reservation = await reservePorts(2);
  const { port } = reservation;
  const tls = mode === 'tls' ? await prepareTls(port + 1, dir) : undefined;
  const command = buildServerCommand(server, port, dir, mode === 'cluster' || mode === 'slotless');
  await using program = startProcess(
    pinToCore('server', [...command, ...(mode === 'durable' ? DURABLE : []), ...(tls?.settings ?? [])]),
  );
  const connection = await connectOnceListening(server, program, port);
  if (mode === 'cluster') {
    const members = [{ host: LOOPBACK, port, connection }];
    await formCluster(members, 1);
    await waitUntilSettled(members);
  }
  return await work({ port, pid: program.pid, connection, tls });
}
