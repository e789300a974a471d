/**
 * Chooses the node that receives PUBLISH and PUBSUB in a cluster.
 *
 * A node counts only its own subscribers. So every router and SDK derives the same node from the slot map, the
 * first reachable primary, and its subscribers subscribe there. They learn of a new map at different times, so a
 * switch has three steps: subscribe at the next node, send commands to it, and unsubscribe from the previous one.
 */
import { performance } from '../../node/protocol/real-timers.ts';
import type { ServerNode, SlotMap } from './slot-map.ts';

/** The delay between two steps. It exceeds the interval at which an idle backend refreshes its slot map. */
const STEP_DELAY_MS = 3000;
/** When the current node fails, commands wait this long for subscribers to reach the next one. */
const RESUBSCRIBE_DELAY_MS = 750;

export class PubSubRoute {
  /** A slot of the next node, which serves as the ordering key of these commands. */
  slot = 0;
  /** Incremented when `nodes` changes. */
  version = 0;
  private readonly map: SlotMap;
  private previous: ServerNode | undefined;
  private current: ServerNode | undefined;
  private next: ServerNode | undefined;
  private changedAtMs = 0;
  private pausedUntilMs = 0;

  constructor(map: SlotMap) {
    this.map = map;
  }

  /** The nodes at which a subscriber must be subscribed to be counted. */
  get nodes(): ServerNode[] {
    this.runMaintenance(performance.now());
    return [...new Set([this.next, this.current, this.previous])].filter(
      (node): node is ServerNode => !!node?.isUsable,
    );
  }

  /** Returns undefined while commands must wait. */
  readonly selectNode = (): ServerNode | undefined => {
    const nowMs = performance.now();
    if (!this.current?.isUsable) this.runMaintenance(nowMs);
    return nowMs < this.pausedUntilMs ? undefined : this.current;
  };

  runMaintenance(nowMs: number): void {
    const shard = this.map.shards.find(({ primary }) => primary.isUsable);
    if (shard !== undefined && shard.primary !== this.next) {
      this.next = shard.primary;
      this.slot = shard.slot;
      this.recordChange(nowMs);
    }
    const hasStepDelayElapsed = nowMs - this.changedAtMs > STEP_DELAY_MS;
    if (this.current !== this.next && (hasStepDelayElapsed || !this.current?.isUsable)) {
      if (this.current?.isUsable === false) this.pausedUntilMs = nowMs + RESUBSCRIBE_DELAY_MS;
      this.previous = this.current;
      this.current = this.next;
      this.recordChange(nowMs);
    } else if (hasStepDelayElapsed && this.previous !== undefined) {
      this.previous = undefined;
      this.recordChange(nowMs);
    }
  }

  private recordChange(nowMs: number): void {
    this.changedAtMs = nowMs;
    this.version++;
  }
}
