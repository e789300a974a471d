/** The subscribers of a node, and the delivery of messages to them. */

import { AdmissionResult } from '../execution/admission.ts';
import type { Client, Interceptor } from '../execution/client.ts';
import type { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import { Glob } from '../protocol/glob.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import { Subscriptions, type Topic } from './subscriptions.ts';

const MAX_RETAINED_BUFFER_BYTES = 64 * 1024;

/**
 * RESP2 cannot distinguish a reply from a message, so a subscriber may send only commands whose replies are
 * unambiguous.
 */
const SUBSCRIBED_MODE: Interceptor = {
  admit({ client, reply }, { name }) {
    if (reply.resp3 || client.outputClass !== 'pubsub' || /^([ps]?(un)?subscribe|ping|quit|reset)$/.test(name)) {
      return AdmissionResult.Run;
    }
    throw new ReplyError(
      `ERR Can't execute '${name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context`,
    );
  },
  intercept: () => false,
  onRejected: (_client, _command, error) => error,
};

/** Forwards messages to the other nodes of a cluster. The message is the argument after `channelIndex`. */
export interface Relay {
  send(args: Args, channelIndex: number, isShardChannel: boolean): void;
}

export class PubSub {
  readonly channels = new Subscriptions('');
  readonly patterns = new Subscriptions('p');
  readonly shardChannels = new Subscriptions('s');
  readonly subscribers = new Set<Client>();
  relay: Relay | undefined = undefined;
  private readonly kinds = [this.channels, this.patterns, this.shardChannels];
  private readonly globs = new Map<Topic, Glob>();
  /** A message is encoded once for all its receivers. */
  private readonly encodedMessage = new RespWriter();

  /** Subscribes `client` to the name in argument `index`, and writes the confirmation. */
  subscribe(client: Client, kind: Subscriptions, args: Args, index: number): void {
    if (client.isClosed) return;
    const topic = kind.add(client, args, index);
    if (kind === this.patterns && !this.globs.has(topic)) this.globs.set(topic, new Glob(topic.name));
    this.subscribers.add(client);
    client.outputClass = 'pubsub';
    client.interceptor = SUBSCRIBED_MODE;
    client.onReset(this.unsubscribeAll);
    this.confirm(client, kind, 'subscribe', topic.name);
  }

  /** Removes a subscription, if `client` has it, without a confirmation. */
  unsubscribe(client: Client, kind: Subscriptions, topic: Topic): void {
    kind.remove(client, topic);
    if (topic.waiters.size === 0) this.globs.delete(topic);
    if (this.kinds.some((otherKind) => otherKind.getClientCount(client) > 0) || !this.subscribers.delete(client))
      return;
    client.outputClass = 'normal';
    if (client.interceptor === SUBSCRIBED_MODE) client.interceptor = undefined;
  }

  /** Writes a confirmation with the client's subscription count. CLIENT REPLY does not suppress it. */
  confirm(client: Client, kind: Subscriptions, verb: 'subscribe' | 'unsubscribe', name: string | undefined): void {
    const { channels, patterns } = this;
    const reply = client.isRunning && client.skippedReplyCount === 0 ? client.reply : client.getPushWriter();
    reply.push(3);
    reply.bulkText(kind.prefix + verb);
    if (name === undefined) reply.null();
    else reply.bulkText(name);
    reply.integer(
      kind.prefix === 's'
        ? kind.getClientCount(client)
        : channels.getClientCount(client) + patterns.getClientCount(client),
    );
  }

  /** Sends the argument after `channelIndex` to this node's subscribers, and returns their number. */
  deliver(args: Args, channelIndex: number, isShardChannel: boolean): number {
    const topic = (isShardChannel ? this.shardChannels : this.channels).find(args, channelIndex);
    let receiverCount = 0;
    if (topic !== undefined) {
      this.encodedMessage.size = 0;
      this.encodedMessage.rawText(isShardChannel ? '$8\r\nsmessage\r\n' : '$7\r\nmessage\r\n');
      receiverCount = this.send(topic, 3, args, channelIndex);
    }
    return isShardChannel || this.globs.size === 0
      ? receiverCount
      : receiverCount + this.deliverByPattern(args, channelIndex);
  }

  private deliverByPattern(args: Args, channelIndex: number): number {
    let receiverCount = 0;
    for (const [pattern, glob] of this.globs) {
      // A subscriber's pathological pattern must not fail the publisher, which may be in the middle of a write.
      if (!glob.matchesWithinLimit(args.buf, args.getStart(channelIndex), args.getSize(channelIndex))) continue;
      this.encodedMessage.size = 0;
      this.encodedMessage.rawText('$8\r\npmessage\r\n');
      this.encodedMessage.bulkText(pattern.name);
      receiverCount += this.send(pattern, 4, args, channelIndex);
    }
    return receiverCount;
  }

  private send({ waiters }: Topic, elementCount: number, args: Args, channelIndex: number): number {
    const { encodedMessage } = this;
    const receiverCount = waiters.size;
    encodedMessage.bulkArg(args, channelIndex);
    encodedMessage.bulkArg(args, channelIndex + 1);
    for (const client of waiters) {
      const pushes = client.getPushWriter();
      pushes.push(elementCount);
      pushes.raw(encodedMessage.buf, 0, encodedMessage.size);
    }
    if (encodedMessage.size > MAX_RETAINED_BUFFER_BYTES) encodedMessage.clear();
    return receiverCount;
  }

  private readonly unsubscribeAll = (client: Client): void => {
    for (const kind of this.kinds)
      for (const topic of kind.getClientTopics(client)) this.unsubscribe(client, kind, topic);
  };
}
