/** A node under resource limits, which need Linux but not root. */
import { execFileSync } from 'node:child_process';
import { type ServerOptions, TestServer } from './server.ts';

export const HAS_PRLIMIT = process.platform === 'linux';

/**
 * Limits the server's file size. A write that crosses `sizeBytes` is partial and the next one fails, as on a full disk.
 */
export function limitFileSize(server: TestServer, sizeBytes: number): void {
  execFileSync('prlimit', [`--pid=${server.pid}`, `--fsize=${sizeBytes}`]);
}

export function startWithFileLimit(descriptorCount: number, options: ServerOptions = {}): Promise<TestServer> {
  class LimitedServer extends TestServer {
    protected override buildCommand(baseArgs: string[], args: string[]): string[] {
      return ['prlimit', `--nofile=${descriptorCount}`, ...super.buildCommand(baseArgs, args)];
    }
  }
  return new LimitedServer(options).start();
}
