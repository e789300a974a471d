/** Subscriptions as async iterators. All subscriptions of a client share one Subscriber and its connections. */
import { type Backend, type Message as Delivery, Subscriber, type SubscriptionKind } from '../router/core/index.ts';
import type { CallContext } from './call.ts';
import { type Key, type OneOrMore, toArray } from './commands/define.ts';
import { createArgumentError, createClientClosedError, SlotkeepError, toSlotkeepError } from './errors.ts';
import { createIntegerValidator, validateOptions } from './options.ts';
import type { Session } from './session.ts';
import { startTimeout, withTimeout } from './timeout.ts';

export interface Message<S = string> {
  channel: S;
  message: S;
  /** With `psubscribe`: the pattern that matched. */
  pattern?: S;
}

/** Breaking out of a `for await` loop closes the subscription. */
export interface Subscription<S = string> extends AsyncIterableIterator<Message<S>>, AsyncDisposable {
  close(): Promise<void>;
}

export interface SubscribeOptions {
  /** Unread messages beyond either limit end the subscription with SLOW_CONSUMER. */
  maxBufferedMessages?: number;
  maxBufferedBytes?: number;
}

const DEFAULT_LIMITS = { maxBufferedMessages: 100_000, maxBufferedBytes: 64 * 2 ** 20 };
const LIMIT_VALIDATORS = {
  maxBufferedMessages: createIntegerValidator(1),
  maxBufferedBytes: createIntegerValidator(1),
};

/** An unread message must not keep alive a slab of Node's buffer pool, which `maxBufferedBytes` does not count. */
function detachFromPool(delivery: Delivery): Delivery {
  const { channel, payload } = delivery;
  const bytes = Buffer.allocUnsafeSlow(channel.length + payload.length);
  payload.copy(bytes, channel.copy(bytes));
  return { ...delivery, channel: bytes.subarray(0, channel.length), payload: bytes.subarray(channel.length) };
}

class MessageQueue implements Subscription<string | Buffer> {
  private readonly buffers: boolean;
  private readonly limits: Required<SubscribeOptions>;
  private readonly unsubscribe: () => Promise<unknown>;
  private incoming: Delivery[] = [];
  /** Newest first, so that `pop` removes the next message. */
  private outgoing: Delivery[] = [];
  private bufferedBytes = 0;
  private readonly waiters: (() => void)[] = [];
  private unsubscribed: Promise<unknown> | undefined;
  private failure: Error | undefined;

  constructor(buffers: boolean, limits: Required<SubscribeOptions>, unsubscribe: () => Promise<unknown>) {
    this.buffers = buffers;
    this.limits = limits;
    this.unsubscribe = unsubscribe;
  }

  add(delivery: Delivery): void {
    const { maxBufferedMessages, maxBufferedBytes } = this.limits;
    const count = this.incoming.length + this.outgoing.length;
    if (count >= maxBufferedMessages || this.bufferedBytes >= maxBufferedBytes) {
      const message = `${count} messages of ${this.bufferedBytes} bytes were unread. Read faster, or raise maxBufferedMessages and maxBufferedBytes.`;
      return this.end(new SlotkeepError('SLOW_CONSUMER', message));
    }
    this.incoming.push(this.waiters.length > 0 ? delivery : detachFromPool(delivery));
    this.bufferedBytes += delivery.channel.length + delivery.payload.length;
    this.waiters.shift()?.();
  }

  /** Buffered messages can still be read. Then the iterator throws `failure`, or is done. */
  end(failure?: Error): void {
    if (this.unsubscribed) return;
    this.failure = failure;
    this.unsubscribed = this.unsubscribe();
    for (const wake of this.waiters.splice(0)) wake();
  }

  async next(): Promise<IteratorResult<Message<string | Buffer>>> {
    for (;;) {
      if (this.outgoing.length === 0) [this.outgoing, this.incoming] = [this.incoming.reverse(), this.outgoing];
      const delivery = this.outgoing.pop();
      if (delivery) return { done: false, value: this.consumeMessage(delivery) };
      if (this.failure) throw this.failure;
      if (this.unsubscribed) return { done: true, value: undefined };
      await new Promise<void>((wake) => this.waiters.push(wake));
    }
  }

  async return(): Promise<IteratorResult<never>> {
    await this.close();
    return { done: true, value: undefined };
  }

  async close(): Promise<void> {
    this.end();
    await this.unsubscribed;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private consumeMessage({ kind, name, channel, payload }: Delivery): Message<string | Buffer> {
    this.bufferedBytes -= channel.length + payload.length;
    const decode = (bytes: Buffer) => (this.buffers ? bytes : bytes.toString());
    const message = { channel: decode(channel), message: decode(payload) };
    return kind === 'pattern' ? { ...message, pattern: decode(Buffer.from(name, 'latin1')) } : message;
  }
}

export class Subscriptions {
  private readonly session: Session;
  /** The queues of each subscription, by its kind and name. */
  private readonly queuesById = new Map<string, Set<MessageQueue>>();
  private subscriber: Subscriber | undefined;
  private isClosed = false;

  constructor(session: Session) {
    this.session = session;
    session.closeCallbacks.add(() => {
      this.isClosed = true;
      this.subscriber?.close();
      for (const queues of this.queuesById.values()) for (const queue of queues) queue.end();
    });
  }

  async open<S>(
    context: CallContext,
    kind: SubscriptionKind,
    channels: OneOrMore<Key>,
    options: SubscribeOptions = {},
  ): Promise<Subscription<S>> {
    const limits = { ...DEFAULT_LIMITS, ...validateOptions(options, LIMIT_VALIDATORS) };
    const names = toLatin1Names(toArray(channels));
    const subscriber = this.getSubscriber((await withTimeout(context, this.session.connect())).backend);
    const queue: MessageQueue = new MessageQueue(context.buffers, limits, () => {
      removeAbortListener();
      return Promise.all(names.map((name) => this.remove(queue, kind, name)));
    });
    const removeAbortListener = startTimeout({ timeoutMs: 0, signal: context.signal }, (error) => queue.end(error));
    for (const name of names) {
      const id = `${kind} ${name}`;
      this.queuesById.set(id, (this.queuesById.get(id) ?? new Set()).add(queue));
    }
    try {
      await withTimeout(context, Promise.all(names.map((name) => subscriber.subscribe(kind, name))));
    } catch (error) {
      queue.end();
      throw toSlotkeepError(error, 'UNAVAILABLE');
    }
    return queue as Subscription<S>;
  }

  private getSubscriber(backend: Backend): Subscriber {
    if (this.isClosed) throw createClientClosedError();
    this.subscriber ??= new Subscriber(backend, this.session.routerOptions, {
      onMessage: (delivery) => {
        for (const queue of this.queuesById.get(`${delivery.kind} ${delivery.name}`) ?? []) queue.add(delivery);
      },
      onRevoked: (kind, name, cause) => {
        for (const queue of this.queuesById.get(`${kind} ${name}`) ?? []) queue.end(toSlotkeepError(cause, 'REPLY'));
      },
    });
    return this.subscriber;
  }

  private async remove(queue: MessageQueue, kind: SubscriptionKind, name: string): Promise<void> {
    const id = `${kind} ${name}`;
    const queues = this.queuesById.get(id);
    if (!queues?.delete(queue) || queues.size > 0) return;
    this.queuesById.delete(id);
    await this.subscriber?.unsubscribe(kind, name);
  }
}

function toLatin1Names(names: Key[]): string[] {
  if (names.length === 0 || !names.every((name) => typeof name === 'string' || Buffer.isBuffer(name))) {
    throw createArgumentError('Pass at least one channel or pattern, each as a string or a Buffer.');
  }
  return names.map((name) => Buffer.from(name).toString('latin1'));
}
