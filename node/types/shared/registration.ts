/** Adds a data type to a node. */
import type { FeatureContext } from '../../execution/feature-context.ts';
import type { DataType } from '../../keyspace/data-type.ts';

/** Call it before adding the type's commands. They get `settings` from `keyspace.types.getSettings(type)`. */
export function registerDataType<Settings>(
  { keyspace, commands }: FeatureContext,
  type: DataType<Settings>,
  settings: Settings,
): void {
  keyspace.types.register(type, settings);
  commands.addCategory(type.aclCategory);
}
