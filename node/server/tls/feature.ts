/** Reloads the node's certificates when their settings change, and every `tls-auto-reload-interval`. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { listSettings } from '../../execution/settings/setting.ts';
import { TLS_AUTO_RELOAD_INTERVAL } from './settings.ts';
import { Transport } from './transport.ts';

export function registerTls({ config, events, logger, platform }: FeatureContext): Transport {
  const transport = new Transport(platform, config, logger);
  transport.reload();
  for (const setting of listSettings()) {
    if (setting.topic === 'TLS') config.get(setting).onChangeAsync(async () => transport.reload());
  }

  let waitedSeconds = 0;
  events.on('second', () => {
    const intervalSeconds = config.get(TLS_AUTO_RELOAD_INTERVAL).value;
    if (intervalSeconds === 0 || ++waitedSeconds < intervalSeconds) return;
    waitedSeconds = 0;
    try {
      transport.reload();
    } catch (error) {
      logger.warn(`The previous certificates stay in use. ${(error as Error).message}`);
    }
  });
  return transport;
}
