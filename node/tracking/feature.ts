/** Registers client-side caching: the CLIENT subcommands, the setting and the INFO fields. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { createTrackingCommands } from './commands.ts';
import { TRACKING_TABLE_MAX_KEYS } from './settings.ts';
import { Tracking } from './tracking.ts';

export function registerTracking(context: FeatureContext): Tracking {
  const { clients, commands, config, events, executor, info, keyspace } = context;
  const tracking = new Tracking(keyspace, executor, clients);
  commands.addSubcommands('CLIENT', createTrackingCommands(tracking));
  config.get(TRACKING_TABLE_MAX_KEYS).watch((maxKeys) => tracking.setMaxKeys(maxKeys));
  events.on('second', () => tracking.table.releaseIterator());
  info.add('clients', () => ({ tracking_clients: tracking.trackers.size }));
  info.add('stats', () => ({
    tracking_total_keys: tracking.table.keyCount,
    tracking_total_items: tracking.table.itemCount,
    tracking_total_prefixes: tracking.prefixes.size,
  }));
  return tracking;
}
