/** A server process that can be killed, stopped, paused and restarted. Each of these faults is logged. */
import { appendFileSync, writeFileSync } from 'node:fs';
import type { Reply } from '../../../node/protocol/reply-parser.ts';
import { Connection } from '../../../router/core/index.ts';
import { formatExitStatus, ManagedProcess } from '../../system/managed-process.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { UserError } from '../../terminal/user-error.ts';
import type { FaultLog } from './fault-log.ts';
import { registerCleanupTask } from './reaper.ts';
import { RECOVERY_TIMEOUT_MS, retryUntil } from './retry-until.ts';

const CRASH_LOG_LINES = 12;

export interface ProcessPlan {
  readonly name: string;
  readonly command: readonly string[];
  /** The port that the process itself listens on. */
  readonly port: number;
  readonly logPath: string;
  readonly faultLog: FaultLog;
}

export class ChaosProcess {
  readonly name: string;
  state: 'down' | 'starting' | 'up' | 'paused' | 'stopping' = 'down';
  protected readonly faultLog: FaultLog;
  private readonly plan: ProcessPlan;
  private child: ManagedProcess | undefined;
  private opening: Promise<Connection> | undefined;
  private isDestroyed = false;
  private endFault = () => {};

  constructor(plan: ProcessPlan) {
    this.name = plan.name;
    this.faultLog = plan.faultLog;
    this.plan = plan;
    writeFileSync(plan.logPath, '');
  }

  /** Resolves once the process listens. Does nothing if it is already running. */
  async start(): Promise<void> {
    if (this.state !== 'down' || this.isDestroyed) return;
    const child = this.launch();
    const waitOptions = { description: `${this.name} to listen`, timeoutMs: RECOVERY_TIMEOUT_MS };
    if (!(await child.waitUntilReady(() => this.connect().catch(() => undefined), waitOptions))) {
      throw new UserError(`${this.name} did not start: ${child.readLastLines(CRASH_LOG_LINES)}`);
    }
    await this.onListening();
    this.state = 'up';
    this.endFault();
  }

  kill(): Promise<void> {
    return this.terminate('SIGKILL', 'killed');
  }

  /** Sends SIGTERM and waits for the process to exit. */
  stop(): Promise<void> {
    return this.terminate('SIGTERM', 'stopped');
  }

  pause(): void {
    if (this.state !== 'up') return;
    this.beginFault('frozen');
    this.child?.signalGroup('SIGSTOP');
    this.state = 'paused';
  }

  resume(): void {
    if (this.state !== 'paused') return;
    this.child?.signalGroup('SIGCONT');
    this.state = 'up';
    this.endFault();
  }

  /** Kills the process and prevents restarts. This is not logged as a fault. */
  destroy(): Promise<void> {
    this.isDestroyed = true;
    return this.terminate('SIGKILL');
  }

  /** Returns a direct connection, which network faults do not affect. */
  connect(): Promise<Connection> {
    const onClose = () => {
      this.opening = undefined;
    };
    this.opening ??= Connection.open({ host: LOOPBACK, port: this.plan.port }, { onClose });
    return this.opening;
  }

  async call(...args: (string | number)[]): Promise<Reply> {
    return (await this.connect()).call(...args);
  }

  protected async onListening(): Promise<void> {}

  protected onExit(): void {}

  private launch(): ManagedProcess {
    const child = new ManagedProcess(this.plan.command, {
      // Signals go to the group, so that they also reach a server that a wrapper script started.
      hasProcessGroup: true,
      // This process writes the log, so that a node whose disk is full can still log.
      onOutput: (text) => appendFileSync(this.plan.logPath, text),
    });
    const cancelCleanup = child.isSpawned ? registerCleanupTask({ processGroup: child.pid }) : undefined;
    this.child = child;
    this.state = 'starting';
    void child.exited.then((status) => {
      if (this.state === 'up' || this.state === 'paused') {
        this.faultLog.crashes.push(
          `${this.name} exited with ${formatExitStatus(status)}:\n${child.readLastLines(CRASH_LOG_LINES)}`,
        );
        this.beginFault('crashed');
      }
      child.signalGroup('SIGKILL');
      cancelCleanup?.();
      this.child = undefined;
      this.state = 'down';
      this.onExit();
    });
    return child;
  }

  private async terminate(signal: NodeJS.Signals, fault?: string): Promise<void> {
    const { child } = this;
    if (!child) return;
    if (fault) this.beginFault(fault);
    this.state = 'stopping';
    child.signalGroup(signal);
    child.signalGroup('SIGCONT');
    await Promise.race([child.exited, retryUntil(`${this.name} to exit after ${signal}`, () => this.child !== child)]);
  }

  private beginFault(text: string): void {
    this.endFault();
    this.endFault = this.faultLog.begin(`${this.name} ${text}`);
  }
}
