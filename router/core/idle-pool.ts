/** A pool of reusable resources that grows on demand, and closes the surplus once it is idle. */
import assert from 'node:assert';
import { setTimeout } from '../../node/protocol/real-timers.ts';

/** Idle resources above this count are closed after one `TRIM_INTERVAL_MS` without use. */
const RETAINED_IDLE_COUNT = 16;
const TRIM_INTERVAL_MS = 1000;

interface Closable {
  readonly isClosed: boolean;
  close(): void;
}

export class IdlePool<Resource extends Closable> {
  private readonly create: () => Resource;
  private readonly idle: Resource[] = [];
  private readonly acquired = new Set<Resource>();
  private trimTimer: NodeJS.Timeout | undefined = undefined;
  /** The smallest size of `idle` since the last trim. */
  private minIdleCount = 0;

  constructor(create: () => Resource) {
    this.create = create;
  }

  acquire(): Resource {
    const resource = this.idle.pop() ?? this.create();
    this.minIdleCount = Math.min(this.minIdleCount, this.idle.length);
    this.acquired.add(resource);
    return resource;
  }

  /** Makes `resource` available again, unless it is closed. */
  release(resource: Resource): void {
    const wasAcquired = this.acquired.delete(resource);
    assert(wasAcquired, 'released a resource that is not acquired from this pool');
    if (!resource.isClosed && this.idle.push(resource) > RETAINED_IDLE_COUNT) this.scheduleTrim();
  }

  /** Closes every resource, including the acquired ones. */
  closeAll(): void {
    for (const resource of [...this.idle.splice(0), ...this.acquired]) resource.close();
  }

  private scheduleTrim(): void {
    this.trimTimer ??= setTimeout(() => {
      const { idle } = this;
      const surplusCount = Math.min(this.minIdleCount, idle.length - RETAINED_IDLE_COUNT);
      for (const resource of idle.splice(0, surplusCount)) resource.close();
      this.minIdleCount = idle.length;
      this.trimTimer = undefined;
      if (idle.length > RETAINED_IDLE_COUNT) this.scheduleTrim();
    }, TRIM_INTERVAL_MS).unref();
  }
}
