/** Settings for the number of databases and for eviction. */
import { defineSetting } from './settings/setting.ts';
import { integer, memorySize, oneOf } from './settings/value-types.ts';

export const DATABASES = defineSetting({
  name: 'databases',
  topic: 'General',
  type: integer(1, 65_536),
  defaultValue: 16,
  summary: 'Number of databases outside a cluster.',
  immutable: true,
});

export const MAXMEMORY = defineSetting({
  name: 'maxmemory',
  topic: 'Memory and notifications',
  type: memorySize(),
  defaultValue: 0,
  summary: 'Memory for data and for state such as subscriptions, past which `maxmemory-policy` applies. 0 is no limit.',
});

export const MAXMEMORY_POLICY = defineSetting({
  name: 'maxmemory-policy',
  topic: 'Memory and notifications',
  type: oneOf(
    'volatile-lru',
    'volatile-lfu',
    'volatile-random',
    'volatile-ttl',
    'allkeys-lru',
    'allkeys-lfu',
    'allkeys-random',
    'noeviction',
  ),
  defaultValue: 'noeviction',
  summary: 'Which keys are evicted when memory is full. `noeviction` rejects writes instead.',
});

export const MAXMEMORY_SAMPLES = defineSetting({
  name: 'maxmemory-samples',
  topic: 'Memory and notifications',
  type: integer(1, 64),
  defaultValue: 5,
  summary: 'Keys compared for each eviction.',
});

export const LFU_LOG_FACTOR = defineSetting({
  name: 'lfu-log-factor',
  topic: 'Memory and notifications',
  type: integer(),
  defaultValue: 10,
  summary: 'How slowly the LFU counter of a key grows with use.',
});

export const LFU_DECAY_TIME = defineSetting({
  name: 'lfu-decay-time',
  topic: 'Memory and notifications',
  type: integer(),
  defaultValue: 1,
  summary: 'Idle minutes that take one off the LFU counter. 0 is no decay.',
});

export const CLUSTER_DATABASES = defineSetting({
  name: 'cluster-databases',
  topic: 'Cluster',
  type: integer(1, 65_536),
  defaultValue: 1,
  summary: 'Number of databases in a cluster.',
  immutable: true,
});
