/** Injects faults into a node's data directory. None requires root. */
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parseInfo } from '../../../node/protocol/info-text.ts';
import { UserError } from '../../terminal/user-error.ts';
import type { RandomSource } from '../random-source.ts';
import type { FaultLog } from './fault-log.ts';
import type { ChaosProcess } from './process.ts';

export const CORRUPTIONS = ['flipped bit', 'zeroed end', 'truncation'] as const;
export type Corruption = (typeof CORRUPTIONS)[number];

const AOF_DIRECTORY = 'appendonlydir';
const BLOCK_BYTES = 4096;

export class NodeDisk {
  private readonly node: ChaosProcess;
  private readonly dir: string;
  private readonly faultLog: FaultLog;
  private fullDiskFault: { readonly pid: string; readonly previousLimit: string; endFault(): void } | undefined;

  constructor(node: ChaosProcess, dir: string, faultLog: FaultLog) {
    this.node = node;
    this.dir = dir;
    this.faultLog = faultLog;
  }

  /** Corrupts the largest data file. Does nothing if there is none. */
  corrupt(corruption: Corruption, random: RandomSource): void {
    this.requireDown('corrupting');
    const [path] = readdirSync(this.dir, { recursive: true, encoding: 'utf8' })
      .filter((name) => /\.(aof|rdb)$/.test(name) && !name.startsWith('quarantine-'))
      .map((name) => join(this.dir, name))
      .sort((first, second) => statSync(second).size - statSync(first).size);
    if (path === undefined) return this.faultLog.mark(`${this.node.name} has no data file to corrupt`);
    const bytes = readFileSync(path);
    // Use exactly one draw for any file size, so that the seed's later choices are unaffected.
    const offset = Math.floor((random.between(0, 9999) / 10_000) * bytes.length);
    if (corruption === 'flipped bit') bytes[offset] ^= 1 << (offset % 8);
    if (corruption === 'zeroed end') bytes.fill(0, Math.max(bytes.length - BLOCK_BYTES, 0));
    writeFileSync(path, corruption === 'truncation' ? bytes.subarray(0, offset) : bytes);
    this.faultLog.mark(`${this.node.name} gets a ${corruption} in ${basename(path)}`);
  }

  /** Copies the directory, for `restore`. */
  backUp(): void {
    this.requireDown('backing up');
    rmSync(this.backupPath, { recursive: true, force: true });
    cpSync(this.dir, this.backupPath, { recursive: true });
  }

  /** Replaces the AOF, or all files, with those of the last backup. */
  restore(scope: 'AOF' | 'directory'): void {
    this.requireDown('restoring');
    const isInScope = (name: string) => scope === 'directory' || name === AOF_DIRECTORY;
    for (const name of readdirSync(this.dir).filter(isInScope)) rmSync(join(this.dir, name), { recursive: true });
    for (const name of readdirSync(this.backupPath).filter(isInScope)) {
      cpSync(join(this.backupPath, name), join(this.dir, name), { recursive: true });
    }
    this.faultLog.mark(`${this.node.name} gets an older ${scope} back`);
  }

  /** Makes every file write of the process fail, without notifying it, until `free` is called or the process exits. */
  async fill(): Promise<void> {
    if (this.fullDiskFault !== undefined) return;
    const { process_id: pid } = parseInfo(String(await this.node.call('INFO', 'server')));
    const previousLimit = runPrlimit(pid, '--fsize', '--output=SOFT', '--noheadings');
    runPrlimit(pid, '--fsize=0:');
    this.fullDiskFault = { pid, previousLimit, endFault: this.faultLog.begin(`${this.node.name}'s disk is full`) };
  }

  free(): void {
    if (this.fullDiskFault !== undefined)
      runPrlimit(this.fullDiskFault.pid, `--fsize=${this.fullDiskFault.previousLimit}:`);
    this.clearLimit();
  }

  /** Clears the record of the limit. Called when the process exits, since the limit ends with it. */
  clearLimit(): void {
    this.fullDiskFault?.endFault();
    this.fullDiskFault = undefined;
  }

  private get backupPath(): string {
    return `${this.dir}.backup`;
  }

  private requireDown(action: string): void {
    if (this.node.state !== 'down') throw new Error(`Kill or stop ${this.node.name} before ${action} its disk.`);
  }
}

function runPrlimit(pid: string, ...args: string[]): string {
  try {
    return execFileSync('prlimit', [`--pid=${pid}`, ...args], { encoding: 'utf8', stdio: 'pipe' }).trim();
  } catch (error) {
    throw new UserError(`A full disk needs prlimit, from util-linux, which failed: ${(error as Error).message}`);
  }
}
