/** Runs the built `slotkeep` command as a user would. */
import { ManagedProcess } from '../../scripts/system/managed-process.ts';
import { CLI_COMMAND } from '../../scripts/system/paths.ts';
import { testScope } from './scope.ts';

export interface CommandResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A child process that is killed when the test ends. */
export class RunningCommand {
  readonly process: ManagedProcess;
  readonly finished: Promise<CommandResult>;
  stdout = '';
  stderr = '';

  constructor(command: string[], cwd?: string, env?: NodeJS.ProcessEnv) {
    this.process = new ManagedProcess(command, {
      cwd,
      env,
      hasStdin: true,
      // Lets a test signal the process and its children, as a terminal does.
      hasProcessGroup: true,
      onOutput: (text, stream) => {
        this[stream] += text;
      },
    });
    this.finished = this.process.exited.then((status) => ({
      code: typeof status === 'number' ? status : null,
      stdout: this.stdout,
      stderr: this.stderr,
    }));
    testScope(() => this.process.kill());
  }

  async waitForOutput(text: string): Promise<void> {
    const hasPrinted = () => this.stdout.includes(text);
    await this.process.waitUntilReady(hasPrinted, { description: `the output "${text}"`, timeoutMs: 45_000 });
    if (!hasPrinted()) throw new Error(`The process exited before printing "${text}":\n${this.stderr}`);
  }

  pressCtrlC(): void {
    this.process.signalGroup('SIGINT');
  }
}

export function startCli(args: string[], cwd?: string, env?: NodeJS.ProcessEnv): RunningCommand {
  return new RunningCommand([...CLI_COMMAND, ...args], cwd, env);
}

export function runCli(args: string[], cwd?: string, env?: NodeJS.ProcessEnv): Promise<CommandResult> {
  return startCli(args, cwd, env).finished;
}
