/** Log messages for settings that have no effect, or that put data at risk. */
import type { Config } from '../../execution/settings/config.ts';
import type { SettingDefinition } from '../../execution/settings/setting.ts';

/** A stock file restates dozens of defaults. Those share one message, so that the non-default values stand out. */
export function buildNotices(settings: Iterable<SettingDefinition>, config: Config): string[] {
  const notices: string[] = [];
  const namesAtDefault: string[] = [];
  for (const setting of settings) {
    const { name, topic, type, defaultValue, summary } = setting;
    const value = config.get(setting).value;
    const risk = setting.describeRisk?.(value);
    if (risk) notices.push(`With ${name} ${type.print(value)}, ${risk}.`);
    if (topic !== 'Foreign') continue;
    if (type.print(value) === type.print(defaultValue)) namesAtDefault.push(name);
    else notices.push(`${name} has no effect: ${summary}.`);
  }
  if (namesAtDefault.length > 0) notices.push(`Accepted without effect: ${namesAtDefault.join(', ')}.`);
  return notices;
}
