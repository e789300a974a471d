/** The state machine's interface to slot migration, which ../migration/ implements. */
import type { Proposal, ShardChange } from './shard-changes.ts';
import type { ReadonlyClusterView } from './topology/view.ts';

export interface MigrationInputs {
  readonly view: ReadonlyClusterView;
  /** The term in which this node is the confirmed primary, if it is. */
  readonly primaryTerm: string | undefined;
  /** Proposes `change` to the record of this node's shard. */
  propose(change: ShardChange): Proposal;
}

export interface MigrationDriver {
  /** Runs in each step, after the role is updated and before ballots are sent. Returns when it needs the next step. */
  step(inputs: MigrationInputs, nowMs: number): number;
}
