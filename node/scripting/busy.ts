/** The guard that is installed while a script has yielded: other clients wait, and get BUSY after the threshold. */

import { AdmissionResult, type Guard, GuardRank } from '../execution/admission.ts';
import type { Call } from '../execution/call.ts';
import type { Command } from '../execution/command.ts';
import { PostponedClients } from '../execution/postponed-clients.ts';
import { ReplyError } from '../protocol/errors.ts';

function createBusyError(killCommand: string): ReplyError {
  return new ReplyError(
    `BUSY Valkey is busy running a script. You can only call ${killCommand} KILL or SHUTDOWN NOSAVE.`,
  );
}

export const BUSY_WITH_SCRIPT = createBusyError('SCRIPT');
const BUSY_WITH_FUNCTION = createBusyError('FUNCTION');
const UNKILLABLE = new ReplyError(
  'UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the script ' +
    'termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.',
);

export class YieldedScript implements Guard {
  readonly rank = GuardRank.Busy;
  /** Undefined for an EVAL script. */
  readonly functionName: string | undefined;
  readonly request: readonly string[];
  readonly startMs: number;
  hasWritten = false;
  isKilled = false;
  isBusy = false;
  private readonly rejection: ReplyError;
  private readonly postponed = new PostponedClients();

  constructor(functionName: string | undefined, request: readonly string[], startMs: number) {
    this.functionName = functionName;
    this.request = request;
    this.startMs = startMs;
    this.rejection = functionName === undefined ? BUSY_WITH_SCRIPT : BUSY_WITH_FUNCTION;
  }

  check({ client }: Call, command: Command): AdmissionResult {
    if (command.flags.has('allow_busy')) return AdmissionResult.Run;
    if (this.isBusy) throw this.rejection;
    return this.postponed.add(client);
  }

  /** Retries the postponed clients. */
  release(): void {
    this.postponed.resumeAll();
  }

  kill(asFunction: boolean): void {
    if (this.hasWritten) throw UNKILLABLE;
    if (asFunction !== (this.functionName !== undefined)) throw this.rejection;
    this.isKilled = true;
  }
}
