/** A real node for a test. Its process, port and directory are released by close() or when this process exits. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ManagedProcess } from '../system/managed-process.ts';
import { CLI_COMMAND } from '../system/paths.ts';
import { LOOPBACK, reservePorts } from '../system/ports.ts';
import { createTempDir, removeTempDir } from '../system/temp-dir.ts';
import { withTimeout } from '../system/wait-until.ts';

export interface NodeOptions {
  /** Arguments after `--port` and `--dir`, such as `['--maxmemory', '1mb']`. */
  args?: string[];
  /** The contents of a configuration file, which is saved at `confPath`. */
  conf?: string;
  /** An existing data directory to use instead of an empty one. It is not removed. */
  dir?: string;
}

const START_TIMEOUT_MS = 45_000;
/** The synchronous cleanup function of each node that has not been closed. */
const cleanups = new Set<() => void>();

process.on('exit', () => {
  for (const cleanup of cleanups) cleanup();
});

export class TestNode<Options extends NodeOptions = NodeOptions> {
  readonly host = LOOPBACK;
  port = 0;
  dir = '';
  /** The node's stdout and stderr, across restarts. */
  log = '';
  protected options: Options;
  private process: ManagedProcess | undefined;
  private cleanup = (): void => {};

  constructor(options: Options) {
    this.options = options;
  }

  get url(): string {
    return `redis://${this.host}:${this.port}`;
  }

  get pid(): number {
    if (!this.process?.isRunning) throw new Error('The server is not running');
    return this.process.pid;
  }

  get confPath(): string {
    return join(this.dir, 'server.conf');
  }

  /** Resolves to the exit code of the current process, or to the signal that killed it. */
  get exited(): Promise<number | NodeJS.Signals | null> {
    this.process?.setReferenced(true);
    return this.process?.exited ?? Promise.resolve(null);
  }

  /** Rejects with the exit code and the log if the node exits before it listens. */
  async start(): Promise<this> {
    const { dir, conf } = this.options;
    const { port, release } = await reservePorts();
    this.port = port;
    this.dir = dir ?? createTempDir('test');
    this.cleanup = () => {
      this.process?.sendSignal('SIGKILL');
      release();
      if (dir === undefined) removeTempDir(this.dir);
    };
    cleanups.add(this.cleanup);
    if (conf !== undefined) writeFileSync(this.confPath, conf);
    await this.launch();
    return this;
  }

  /** Shuts the node down gracefully and keeps its data. */
  stop(): Promise<void> {
    return this.kill('SIGTERM');
  }

  /** Sends `signal`. Waits for the process to exit unless `signal` is SIGSTOP or SIGCONT. */
  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.process?.sendSignal(signal);
    if (signal !== 'SIGSTOP' && signal !== 'SIGCONT') await this.exited;
  }

  /** Stops the node if it is running, and starts it on the same port and directory with `changes` applied. */
  async restart(changes: Partial<Omit<Options, 'conf' | 'dir'>> = {}): Promise<void> {
    await this.stop();
    this.options = { ...this.options, ...changes };
    await this.launch();
  }

  /** Kills the node and removes its data. */
  async close(): Promise<void> {
    await this.kill();
    if (cleanups.delete(this.cleanup)) this.cleanup();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Returns the program and its arguments. `baseArgs` are the configuration file, port and directory. */
  protected buildCommand(baseArgs: string[], args: string[]): string[] {
    return [...CLI_COMMAND, 'server', ...baseArgs, ...args];
  }

  /** For a server that sends no IPC message when it listens: returns the text that it logs then. */
  protected getReadyText(): string | undefined {
    return undefined;
  }

  private async launch(): Promise<void> {
    const { args = [], conf } = this.options;
    const baseArgs = [...(conf === undefined ? [] : [this.confPath]), '--port', String(this.port), '--dir', this.dir];
    const readyText = this.getReadyText();
    const logStart = this.log.length;
    const child = new ManagedProcess(this.buildCommand(baseArgs, args), {
      hasIpcChannel: readyText === undefined,
      // The variable is meant for another server, and would become this node's password.
      env: { SLOTKEEP_PASSWORD: undefined },
      onOutput: (text) => {
        this.log += text;
      },
    });
    this.process = child;
    const description = 'the server to listen';
    const isListening = await (readyText === undefined
      ? withTimeout(child.waitForMessage(), START_TIMEOUT_MS, description)
      : child.waitUntilReady(() => this.log.includes(readyText, logStart), {
          description,
          timeoutMs: START_TIMEOUT_MS,
        }));
    if (!isListening) throw new Error(`The server exited with ${await child.exited}:\n${this.log.slice(logStart)}`);
    // A running node must not delay this process's exit, unless a caller awaits `exited`.
    child.setReferenced(false);
  }
}
