/**
 * A child process with captured output, an exit status and a readiness check. Every tool starts its servers with it.
 */
import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { Socket } from 'node:net';
import { UserError } from '../terminal/user-error.ts';
import { type Condition, type WaitOptions, waitUntil } from './wait-until.ts';

const OUTPUT_TAIL_SIZE = 16 * 1024;

/** The exit code, or the signal that killed the process. A process that could not be spawned has a negative errno. */
export type ExitStatus = number | NodeJS.Signals;

export interface ProcessOptions {
  cwd?: string;
  /** Overrides variables of this process's environment. An undefined value removes the variable. */
  env?: NodeJS.ProcessEnv;
  /** Opens an IPC channel. A node sends a message on it once it listens, and shuts down when the channel closes. */
  hasIpcChannel?: boolean;
  /** Gives the process its own process group, which the terminal's Ctrl-C does not reach. */
  hasProcessGroup?: boolean;
  /** Makes stdin a pipe that stays open until this process exits. */
  hasStdin?: boolean;
  /** Redirects stdout and stderr to the end of this file, which stays writable if this process is killed. */
  logPath?: string;
  /** Receives the output, including a spawn error. Not called for output that goes to `logPath`. */
  onOutput?(text: string, stream: 'stdout' | 'stderr'): void;
}

export function formatExitStatus(status: ExitStatus): string {
  return typeof status === 'number' ? `exit code ${status}` : status;
}

export class ManagedProcess implements AsyncDisposable {
  /**
   * Resolves after the process has exited and its output pipes have closed, so also after any child that shares them.
   */
  readonly exited: Promise<ExitStatus>;
  private readonly child: ChildProcess;
  private readonly logFile: { path: string; startOffset: number } | undefined;
  private readonly firstMessage: Promise<true>;
  private outputTail = '';

  private hasExited = false;

  constructor([program, ...args]: readonly string[], options: ProcessOptions = {}) {
    const { cwd, env, hasIpcChannel, hasProcessGroup, hasStdin, logPath, onOutput } = options;
    let output: number | 'pipe' = 'pipe';
    if (logPath !== undefined) {
      output = openSync(logPath, 'a');
      this.logFile = { path: logPath, startOffset: fstatSync(output).size };
    }
    const child = spawn(program, args, {
      cwd,
      env: { ...process.env, ...env },
      stdio: [hasStdin ? 'pipe' : 'ignore', output, output, ...(hasIpcChannel ? (['ipc'] as const) : [])],
      detached: hasProcessGroup,
    });
    if (output !== 'pipe') closeSync(output);
    this.child = child;

    const recordOutput = (text: string, stream: 'stdout' | 'stderr') => {
      this.outputTail = (this.outputTail + text).slice(-OUTPUT_TAIL_SIZE);
      onOutput?.(text, stream);
    };
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream]?.setEncoding('utf8').on('data', (text: string) => recordOutput(text, stream));
    }
    child.on('error', (error) => recordOutput(`${error.message}\n`, 'stderr'));
    this.firstMessage = new Promise((resolve) => child.once('message', () => resolve(true)));
    this.exited = new Promise((resolve) => {
      const onExit = (code: number | null, signal: NodeJS.Signals | null) => {
        this.hasExited = true;
        resolve(signal ?? (code as number));
      };
      // A failed spawn emits only 'close', and a process whose IPC channel was closed from this side only 'exit'.
      child.once('close', onExit);
      if (logPath !== undefined) child.once('exit', onExit);
    });
  }

  get isRunning(): boolean {
    return !this.hasExited;
  }

  get isSpawned(): boolean {
    return this.child.pid !== undefined;
  }

  get pid(): number {
    if (this.child.pid === undefined) throw new UserError(`${this.child.spawnfile} could not be run. Install it.`);
    return this.child.pid;
  }

  /** Returns about the last 16 KiB of stdout and stderr. */
  readOutput(): string {
    if (this.logFile === undefined) return this.outputTail;
    const descriptor = openSync(this.logFile.path, 'r');
    try {
      const buffer = Buffer.alloc(OUTPUT_TAIL_SIZE);
      const position = Math.max(this.logFile.startOffset, fstatSync(descriptor).size - buffer.length);
      return buffer.toString('utf8', 0, readSync(descriptor, buffer, { position })) + this.outputTail;
    } finally {
      closeSync(descriptor);
    }
  }

  readLastLines(lineCount = 1): string {
    return this.readOutput().trim().split('\n').slice(-lineCount).join('\n');
  }

  /** Resolves to the first truthy result of `probe`, or to undefined if the process exits before that. */
  async waitUntilReady<T>(probe: Condition<T>, options: WaitOptions): Promise<T | undefined> {
    const probeUnlessExited = async () => {
      if (this.hasExited) return { value: undefined };
      const value = await probe();
      return value ? { value } : undefined;
    };
    return (await waitUntil(probeUnlessExited, options)).value;
  }

  /** Resolves to true after the first IPC message, or to false if the process exits before that. */
  waitForMessage(): Promise<boolean> {
    return Promise.race([this.firstMessage, this.exited.then(() => false)]);
  }

  /** Does nothing after the process has exited. */
  sendSignal(signal: NodeJS.Signals): void {
    if (this.isSpawned) this.child.kill(signal);
  }

  /** Requires `hasProcessGroup`. It also reaches children of the process, such as a server under a wrapper script. */
  signalGroup(signal: NodeJS.Signals): void {
    try {
      if (this.isSpawned) process.kill(-this.pid, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
  }

  /** Sends `signal` and waits for the process to exit. */
  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.sendSignal(signal);
    await this.exited;
  }

  /** Requires `logPath`: with output pipes, `exited` would never resolve after this. */
  closeIpcChannel(): void {
    if (this.child.connected) this.child.disconnect();
  }

  /** Sets whether the child keeps this process's event loop alive. It does by default. */
  setReferenced(isReferenced: boolean): void {
    if (this.hasExited) return;
    const { child } = this;
    for (const handle of [child, child.channel, child.stdout as Socket | null, child.stderr as Socket | null]) {
      handle?.[isReferenced ? 'ref' : 'unref']();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.kill();
  }
}
