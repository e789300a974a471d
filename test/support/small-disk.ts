/** A node on a small tmpfs, in a mount namespace that the test creates. */
import { rmSync, statfsSync, writeFileSync } from 'node:fs';
import { RunningCommand } from './cli.ts';
import { createTestDir } from './scope.ts';
import { TestServer } from './server.ts';

/** A helper process keeps the mount alive, and exits when its stdin closes. */
export async function startOnSmallDisk(args: string[] = []) {
  const dir = createTestDir();
  const script = 'mount -t tmpfs -o size=32m tmpfs "$0" && echo "$$ mounted" && exec cat';
  const mountProcess = new RunningCommand(['unshare', '--map-root-user', '--mount', 'sh', '-c', script, dir]);
  await mountProcess.waitForOutput('mounted');
  const [pid] = mountProcess.stdout.split(' ');
  const nsenterArgs = [
    '--target',
    pid,
    '--user',
    '--mount',
    '--preserve-credentials',
    'setpriv',
    '--pdeathsig',
    'KILL',
  ];
  class SmallDiskServer extends TestServer {
    protected override buildCommand(baseArgs: string[], flags: string[]): string[] {
      return ['nsenter', ...nsenterArgs, ...super.buildCommand(baseArgs, flags)];
    }
  }
  const server = await new SmallDiskServer({ dir, args }).start();
  const mountPath = `/proc/${pid}/root${dir}`;
  const getFreeBytes = () => statfsSync(mountPath).bavail * statfsSync(mountPath).bsize;
  const fill = (remainingBytes = 0): void => {
    try {
      writeFileSync(`${mountPath}/filler`, Buffer.alloc(getFreeBytes() - remainingBytes));
    } catch (error) {
      // The node may have written since the measurement.
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
    }
  };
  return { server, getFreeBytes, fill, removeFiller: () => rmSync(`${mountPath}/filler`, { force: true }) };
}
