/** The commands that subscribe, publish and inspect subscriptions. */

import { type Command, type CommandFlag, type CommandSpec, defineCommand } from '../execution/command.ts';
import { createSubcommandError } from '../protocol/errors.ts';
import { Glob } from '../protocol/glob.ts';
import type { PubSub } from './pubsub.ts';
import type { Subscriptions } from './subscriptions.ts';

const flags: CommandFlag[] = ['pubsub', 'loading', 'stale'];

/** A shard channel is routed like a key. */
function createKeySpec(kind: Subscriptions, last: number): Pick<CommandSpec, 'keys'> {
  return kind.prefix === 's' ? { keys: [{ first: 1, last, flags: ['not_key'] }] } : {};
}

function createSubscribeSpecs(pubsub: PubSub, kind: Subscriptions, noun: string): CommandSpec[] {
  const prefix = kind.prefix.toUpperCase();
  const argName = noun.replace(' ', '');
  const shared = { flags: [...flags, 'noscript' as const], ...createKeySpec(kind, -1) };
  return [
    {
      name: `${prefix}SUBSCRIBE`,
      summary: `Subscribes to ${noun}s.`,
      syntax: `${argName} [${argName} ...]`,
      arity: -2,
      channelArgs: kind.prefix === 'p' ? 'patterns' : 'all',
      ...shared,
      run({ args, client }) {
        kind.checkCapacity(client, args);
        for (let i = 1; i < args.count; i++) pubsub.subscribe(client, kind, args, i);
      },
    },
    {
      name: `${prefix}UNSUBSCRIBE`,
      summary: `Unsubscribes from the given ${noun}s, or from all.`,
      syntax: `[${argName} ...]`,
      arity: -1,
      ...shared,
      run({ args, client }) {
        for (let i = 1; i < args.count; i++) {
          const topic = kind.find(args, i);
          if (topic !== undefined) pubsub.unsubscribe(client, kind, topic);
          pubsub.confirm(client, kind, 'unsubscribe', args.getText(i));
        }
        if (args.count > 1) return;
        const topics = kind.getClientTopics(client);
        for (const topic of topics) {
          pubsub.unsubscribe(client, kind, topic);
          pubsub.confirm(client, kind, 'unsubscribe', topic.name);
        }
        if (topics.length === 0) pubsub.confirm(client, kind, 'unsubscribe', undefined);
      },
    },
  ];
}

function createPublishSpec(pubsub: PubSub, kind: Subscriptions, audience: string): CommandSpec {
  const isShardChannel = kind === pubsub.shardChannels;
  return {
    name: `${kind.prefix.toUpperCase()}PUBLISH`,
    summary: `Sends a message to the subscribers on ${audience}, and counts those on this node.`,
    syntax: 'channel message',
    arity: 3,
    flags: [...flags, 'fast', 'may_replicate'],
    channelArgs: 'first',
    ...createKeySpec(kind, 1),
    run({ args, reply }) {
      pubsub.relay?.send(args, 1, isShardChannel);
      reply.integer(pubsub.deliver(args, 1, isShardChannel));
    },
  };
}

function createIntrospectionSpecs(kind: Subscriptions, prefix: string, noun: string): CommandSpec[] {
  return [
    {
      name: `${prefix}CHANNELS`,
      summary: `Lists the ${noun}s that have subscribers on this node.`,
      syntax: '[pattern]',
      arity: -2,
      flags,
      run({ args, reply }) {
        if (args.count > 3) throw createSubcommandError('PUBSUB', args.getExcerpt(1));
        const glob = new Glob(args.count === 3 ? args.getText(2) : '*');
        reply.bulkTexts(kind.listTopics().flatMap(({ name }) => (glob.matchesText(name) ? name : [])));
      },
    },
    {
      name: `${prefix}NUMSUB`,
      summary: `Counts the subscribers of each ${noun} on this node.`,
      syntax: '[channel ...]',
      arity: -2,
      flags,
      run({ args, reply }) {
        reply.array((args.count - 2) * 2);
        for (let i = 2; i < args.count; i++) {
          reply.bulkArg(args, i);
          reply.integer(kind.find(args, i)?.waiters.size ?? 0);
        }
      },
    },
  ];
}

export function createPubSubCommands(pubsub: PubSub): Command[] {
  const { channels, patterns, shardChannels } = pubsub;
  const specs: CommandSpec[] = [
    ...createSubscribeSpecs(pubsub, channels, 'channel'),
    ...createSubscribeSpecs(pubsub, patterns, 'pattern'),
    ...createSubscribeSpecs(pubsub, shardChannels, 'shard channel'),
    createPublishSpec(pubsub, channels, 'every node'),
    createPublishSpec(pubsub, shardChannels, "the nodes of the channel's shard"),
    {
      name: 'PUBSUB',
      summary: 'Reports on subscriptions.',
      arity: -2,
      subcommands: [
        ...createIntrospectionSpecs(channels, '', 'channel'),
        ...createIntrospectionSpecs(shardChannels, 'SHARD', 'shard channel'),
        {
          name: 'NUMPAT',
          summary: 'Counts the patterns that have subscribers on this node.',
          arity: 2,
          flags,
          run: ({ reply }) => reply.integer(patterns.size),
        },
      ],
    },
  ];
  return specs.map(defineCommand);
}
