/** Pub/sub and keyspace notifications. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { createPubSubCommands } from './commands.ts';
import { KeyspaceNotifier } from './notifications.ts';
import { PubSub } from './pubsub.ts';
import { NOTIFY_KEYSPACE_EVENTS } from './settings.ts';

export function registerPubSub({ commands, config, info, keyspace }: FeatureContext): PubSub {
  const pubsub = new PubSub();
  commands.add('pubsub', createPubSubCommands(pubsub));
  config.get(NOTIFY_KEYSPACE_EVENTS).watch((letters) => {
    keyspace.notifier = letters === '' ? undefined : new KeyspaceNotifier(pubsub, letters);
  });
  info.add('clients', () => ({ pubsub_clients: pubsub.subscribers.size }));
  info.add('stats', () => ({
    pubsub_channels: pubsub.channels.size,
    pubsub_patterns: pubsub.patterns.size,
    pubsubshard_channels: pubsub.shardChannels.size,
  }));
  return pubsub;
}
