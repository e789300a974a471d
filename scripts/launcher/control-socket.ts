/**
 * The Unix socket in the data directory on which a launcher receives stop requests from `slotkeep down`.
 *
 * A pid file can go stale, and its pid can be reused by an unrelated process. Only a running launcher accepts
 * connections on the socket, and it stops its own children, so no pid is stored.
 *
 * Both ends change their working directory first, because a socket path is limited to about 100 bytes.
 */
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { systemDisk } from '../../node/platform/system/disk.ts';
import { describeSystemError } from '../../node/platform/system-error.ts';
import { DirectoryInUseError, lockDataDirectory } from '../../node/server/data-directory.ts';
import { UserError } from '../terminal/user-error.ts';
import { type ClusterPlan, formatDownCommand } from './plan.ts';

const SOCKET_NAME = 'launcher.sock';

async function connectToLauncher(): Promise<Socket | undefined> {
  const socket = connect(SOCKET_NAME);
  try {
    await once(socket, 'connect');
    return socket;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ECONNREFUSED') return undefined;
    throw new UserError(
      `Cannot reach the launcher in ${process.cwd()} (${code}). Run this as the user who started it.`,
    );
  }
}

/** Locks the data directory until this process exits, and listens on the socket. Returns a function that closes it. */
export async function lockDataDir(plan: ClusterPlan, onStopRequest: () => void): Promise<() => void> {
  const { dataDir } = plan;
  const server = createServer((socket) => {
    // `down` detects the end of the shutdown when this process exits and the kernel closes the connection.
    socket.unref().once('data', onStopRequest);
    socket.on('error', () => socket.destroy());
  });
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    process.chdir(dataDir);
    await lockDataDirectory(systemDisk, process.cwd());
    // This process holds the lock, so an existing socket file was left by a killed launcher.
    rmSync(SOCKET_NAME, { force: true });
    await once(server.listen(SOCKET_NAME), 'listening');
    chmodSync(SOCKET_NAME, 0o600);
  } catch (error) {
    if (error instanceof DirectoryInUseError) {
      throw new UserError(`${dataDir} is in use by a running cluster. Stop that with: ${formatDownCommand(plan)}`);
    }
    throw new UserError(
      `Cannot keep data in ${dataDir}: ${describeSystemError(error)}. Set data-dir in ${plan.file} to a writable directory.`,
    );
  }
  return () => server.close();
}

/** Stops the cluster in `dataDir` and waits for its launcher to exit. Returns false if no cluster was running. */
export async function requestStop(dataDir: string): Promise<boolean> {
  if (!existsSync(dataDir)) return false;
  process.chdir(dataDir);
  const socket = await connectToLauncher();
  if (!socket) return false;
  socket.on('error', () => socket.destroy()).write('stop\n');
  await new Promise((resolve) => socket.resume().on('close', resolve));
  return true;
}
