/**
 * Completes the catalog of settings: loads the modules that declare them, and declares those of Redis and Valkey that
 * have no effect here. Code that looks up a name from a user imports it from this module.
 */
import '../../acl/settings.ts';
import '../../cluster/settings.ts';
import '../../execution/keyspace-settings.ts';
import '../../execution/shared-settings.ts';
import '../../observability/settings.ts';
import '../../persistence/settings.ts';
import '../../pubsub/settings.ts';
import '../../replication/settings.ts';
import '../../scripting/settings.ts';
import '../../tracking/settings.ts';
import '../feature-list.ts';
import '../net/settings.ts';
import '../settings.ts';
import '../tls/settings.ts';
import { defineSetting } from '../../execution/settings/setting.ts';
import { ValueError, type ValueType } from '../../execution/settings/value-types.ts';
import { type ForeignSetting, IGNORED } from './foreign/ignored.ts';
import { REFUSED } from './foreign/refused.ts';

export { listSettings, SETTINGS_BY_NAME } from '../../execution/settings/setting.ts';

/** A well-formed value that requests a protection which the node does not implement. */
export class UnsupportedValueError extends ValueError {}

function defineForeignSetting(name: string, reason: string, [type, defaultText, options]: ForeignSetting): void {
  const defaultValue = type.parse(String(defaultText), undefined);
  defineSetting({ name, topic: 'Foreign', type, defaultValue, summary: reason, ...options });
}

function restrictToDefault([type, defaultText]: ForeignSetting, reason: string): ValueType<unknown> {
  return {
    ...type,
    parse(text, current) {
      const value = type.parse(text, current);
      if (type.print(value) === String(defaultText)) return value;
      throw new UnsupportedValueError(reason);
    },
  };
}

for (const [reason, entries] of Object.entries(IGNORED)) {
  for (const [name, entry] of Object.entries(entries)) defineForeignSetting(name, reason, entry);
}
for (const [name, { reason, entry }] of Object.entries(REFUSED)) {
  const [, defaultText, options] = entry;
  defineForeignSetting(name, reason, [restrictToDefault(entry, reason), defaultText, options]);
}
