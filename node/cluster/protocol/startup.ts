/**
 * The startup phase of a restarted node. The node may be a duplicate of a running one, or have an old state file, and
 * only other processes can detect that. So it does not vote, take a role or announce itself until each neighbour, and
 * any process at its stored address, has replied or is known to be down.
 */

import type { FailureDetector } from './failure-detector.ts';
import type { BusAddress, StepEffects } from './step.ts';
import { TICK_MS } from './timing.ts';
import type { NodeAddress, NodeId } from './topology/records.ts';

const MAX_STARTUP_MS = 2000;

export class Startup {
  wakeAtMs = 0;
  private readonly myId: NodeId;
  private readonly storedAddress: BusAddress;
  private readonly detector: FailureDetector;
  private endAtMs: number | undefined;
  private isAddressChecked = false;
  private isRolledBack = false;

  constructor(myId: NodeId, { host, busPort }: NodeAddress, detector: FailureDetector) {
    this.myId = myId;
    // A node that has met no other does not know its host.
    this.storedAddress = { host: host || '127.0.0.1', busPort };
    this.detector = detector;
  }

  /** Call this once the stored address is known to belong to this process, to another node, or to no listener. */
  onAddressChecked(): void {
    this.isAddressChecked = true;
  }

  /** The phase then lasts `MAX_STARTUP_MS`: the old state file may lack the peers that have newer records. */
  onRolledBack(): void {
    this.isRolledBack = true;
  }

  /** Returns true once the startup phase is over. */
  step(nowMs: number, output: StepEffects): boolean {
    const { detector } = this;
    this.endAtMs ??= nowMs + MAX_STARTUP_MS;
    const isSettled = (id: NodeId) => detector.getPeerState(id)?.pongAtMs !== undefined || detector.isSuspected(id);
    const areAllPeersChecked = this.isAddressChecked && [...detector.getNeighbourIds()].every(isSettled);
    if (nowMs >= this.endAtMs || (areAllPeersChecked && !this.isRolledBack)) return true;
    if (nowMs < this.wakeAtMs) return false;
    this.wakeAtMs = nowMs + TICK_MS;
    detector.schedulePings();
    detector.sendPings(nowMs, output);
    if (!this.isAddressChecked) {
      output.send.push({
        route: 'address',
        to: this.storedAddress,
        id: this.myId,
        message: { type: 'probe', nonce: 0 },
      });
    }
    return false;
  }
}
