/**
 * Accepts one process for each node id, so that a copy of a node's directory cannot run beside the original.
 *
 * When a second process sends a message under an id, the first is probed. If it replies, the second is rejected. If
 * its links close or the probe times out, the second replaces it. Until then the second's messages are dropped.
 */

import type { Message } from './messages.ts';
import { createNonce, type NodeId, type Random } from './topology/records.ts';

/** Shorter than `MAX_STARTUP_MS`, so that a duplicate process is rejected before it acts. */
const PROBE_TIMEOUT_MS = 1500;

/** Random for each start of a node. Empty for release 0.1.0, which sends none. */
export type ProcessId = string;
export type Admission = 'accept' | 'drop' | 'refuse';

interface Probe {
  readonly processId: ProcessId;
  readonly nonce: number;
  readonly startedAtMs: number;
  hasReply: boolean;
}

interface AcceptedProcess {
  readonly processId: ProcessId;
  probe: Probe | undefined;
}

export class ProcessRegistry {
  private readonly acceptedProcesses = new Map<NodeId, AcceptedProcess>();
  private readonly sendProbe: (id: NodeId, nonce: number) => void;
  private readonly random: Random;

  /** `sendProbe` must use the link of the latest message from the accepted process of `id`. */
  constructor(sendProbe: ProcessRegistry['sendProbe'], random: Random) {
    this.random = random;
    this.sendProbe = sendProbe;
  }

  /** If `isSuspected`, the accepted process is known to be unresponsive and is replaced without a probe. */
  admit(id: NodeId, processId: ProcessId, message: Message, isSuspected: boolean, nowMs: number): Admission {
    const accepted = this.acceptedProcesses.get(id);
    if (accepted?.processId === processId) {
      const { probe } = accepted;
      if (message.type === 'probe-reply' && probe?.nonce === message.nonce) probe.hasReply = true;
      return 'accept';
    }
    if (accepted?.processId && processId && !isSuspected) {
      if (accepted.probe?.processId !== processId) {
        accepted.probe = { processId, nonce: createNonce(this.random) >>> 0, startedAtMs: nowMs, hasReply: false };
      }
      const { hasReply, nonce, startedAtMs } = accepted.probe;
      if (hasReply) return 'refuse';
      if (nowMs - startedAtMs < PROBE_TIMEOUT_MS) {
        this.sendProbe(id, nonce);
        return 'drop';
      }
    }
    this.acceptedProcesses.set(id, { processId, probe: undefined });
    return 'accept';
  }

  /** Call this when the last link with the process `processId` has closed. */
  onDisconnected(id: NodeId, processId: ProcessId): void {
    if (this.acceptedProcesses.get(id)?.processId === processId) this.acceptedProcesses.delete(id);
  }
}
