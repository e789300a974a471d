/**
 * A subscriber's connection to one node.
 *
 * Every command is followed by HELLO, which any user may send. The HELLO reply marks the end of the request, since a
 * subscription is confirmed by a push but rejected by an error reply. It also reports the node's role at that point in
 * the stream.
 */
import type { Buf } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import type { Push } from '../../node/protocol/reply-parser.ts';
import { decodeReply, encodeCommands, parseFields } from './codec.ts';
import type { RouterError } from './errors.ts';
import type { ServerNode } from './slot-map.ts';
import { type QueuedItem, Transport, type TransportListener, type TransportOptions } from './transport.ts';

interface PendingRequest extends QueuedItem<PendingRequest> {
  firstError?: ReplyError;
  readonly onComplete: (error: Error | undefined) => void;
}

export interface PubSubListener {
  onPush(connection: PubSubConnection, items: Buffer[]): void;
  onClose(connection: PubSubConnection): void;
}

export class PubSubConnection implements TransportListener<PendingRequest> {
  readonly node: ServerNode;
  readonly transport: Transport<PendingRequest>;
  /** The result of each subscribe request sent to this node, by subscription id: its error, or undefined on success. */
  readonly subscriptions = new Map<string, Promise<Error | undefined>>();
  private readonly listener: PubSubListener;
  private isPrimary: boolean;
  private pendingDeliveries: (() => void)[] = [];

  constructor(node: ServerNode, options: TransportOptions, listener: PubSubListener) {
    this.node = node;
    this.listener = listener;
    this.isPrimary = node.isPrimary;
    this.transport = new Transport(node.endpoint, { ...options, protocol: 3 }, this);
  }

  /** Sends `commands`, whose arguments are latin1 strings. Resolves to the first error, if any. */
  request(...commands: string[][]): Promise<Error | undefined> {
    return new Promise((onComplete) => this.sendWithHello(commands, onComplete));
  }

  /** Calls `deliver` if the node's next HELLO reply reports a primary. Calls made before that reply share one HELLO. */
  deliverIfPrimary(deliver: () => void): void {
    if (this.pendingDeliveries.push(deliver) > 1) return;
    this.sendWithHello([], () => {
      const deliveries = this.pendingDeliveries.splice(0);
      if (this.isPrimary) for (const run of deliveries) run();
    });
  }

  onReady(): void {
    this.node.markConnected();
  }

  onReply(request: PendingRequest, buf: Buf, start: number, end: number): void {
    const reply = decodeReply(buf, start, end);
    if (reply instanceof ReplyError) {
      request.firstError ??= reply;
      return;
    }
    this.isPrimary = parseFields(reply).role !== 'replica';
    this.transport.shift();
    request.onComplete(request.firstError);
  }

  onPush(buf: Buf, start: number, end: number): void {
    this.listener.onPush(this, (decodeReply(buf, start, end) as Push).items as Buffer[]);
  }

  onClose(error: RouterError): void {
    if (error.code === 'UNREACHABLE') this.node.markUnreachable(error);
    for (; this.transport.oldest; this.transport.shift()) this.transport.oldest.onComplete(error);
    this.listener.onClose(this);
  }

  private sendWithHello(commands: string[][], onComplete: PendingRequest['onComplete']): void {
    const bytes = encodeCommands([...commands, ['HELLO', '3']], 'latin1');
    this.transport.add({ onComplete, sizeBytes: 0, next: undefined }, bytes, 0, bytes.size);
  }
}
