/** The methods that publish messages or inspect subscriptions. */

import { defineCommand, definePositional, defineWithoutArgs, type Key, type Many, type Value } from './define.ts';
import * as readers from './replies.ts';

const definePublish = definePositional<[channel: Key, message: Value]>();
const defineWithPattern = definePositional<[pattern?: Key]>();
const defineNumSub = (name: string) =>
  defineCommand(
    (...channels: Many<Key>) => ['PUBSUB', name, ...channels.flat()],
    readers.pairs(readers.tuple({ channel: readers.text, count: readers.count })),
  );

export const pubsub = {
  publish: definePublish('PUBLISH', readers.count),
  pubsubChannels: defineWithPattern('PUBSUB CHANNELS', readers.texts),
  pubsubNumpat: defineWithoutArgs('PUBSUB NUMPAT', readers.count),
  pubsubNumsub: defineNumSub('NUMSUB'),
  pubsubShardchannels: defineWithPattern('PUBSUB SHARDCHANNELS', readers.texts),
  pubsubShardnumsub: defineNumSub('SHARDNUMSUB'),
  spublish: definePublish('SPUBLISH', readers.count),
};
