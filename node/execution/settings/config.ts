/** The settings of one node: a typed handle for each definition, and atomic changes to several of them. */
import type { Directive } from './directive.ts';
import type { SettingDefinition } from './setting.ts';

/** One node's value of a setting. */
export interface Setting<T> {
  /** A plain field: hot paths keep the handle and read this each time. */
  readonly value: T;
  /** For the node's own use, so it also changes settings that CONFIG SET may not. */
  set(value: T): void;
  /** Calls `listener` after each change. If it throws, the change is rolled back and it is called with the old value. */
  onChange(listener: (value: T) => void): void;
  /** As `onChange`, and also calls `listener` with the current value. */
  watch(listener: (value: T) => void): void;
  /**
   * For a change that takes time, such as opening a port: CONFIG SET replies once `listener` resolves. If it rejects,
   * the old values are restored and it is called again, so it must compare them with its own state.
   */
  onChangeAsync(listener: () => Promise<void>): void;
}

/** New values, by definition. */
export type SettingChanges = ReadonlyMap<SettingDefinition, unknown>;

/** A listener rejected a new value. The message is the listener's. */
export class RejectedChangeError extends Error {
  readonly settingName: string;

  constructor({ name }: SettingDefinition, cause: unknown) {
    super(cause instanceof Error ? cause.message : String(cause), { cause });
    this.settingName = name;
  }
}

interface AsyncListener {
  readonly definition: SettingDefinition;
  readonly listener: () => Promise<void>;
}

class SettingHandle implements Setting<unknown> {
  value: unknown;
  readonly listeners: ((value: unknown) => void)[] = [];
  private readonly definition: SettingDefinition;
  private readonly config: Config;
  /** Shared by the node's handles, because these listeners run in the order of registration across settings. */
  private readonly asyncListeners: AsyncListener[];

  constructor(definition: SettingDefinition, config: Config, asyncListeners: AsyncListener[]) {
    this.value = definition.defaultValue;
    this.definition = definition;
    this.config = config;
    this.asyncListeners = asyncListeners;
  }

  set(value: unknown): void {
    this.config.update(new Map([[this.definition, value]]));
  }

  onChange(listener: (value: unknown) => void): void {
    this.listeners.push(listener);
  }

  watch(listener: (value: unknown) => void): void {
    listener(this.value);
    this.onChange(listener);
  }

  onChangeAsync(listener: () => Promise<void>): void {
    this.asyncListeners.push({ definition: this.definition, listener });
  }
}

export class Config {
  /** Absolute path of the file that the node was started with, which CONFIG REWRITE updates. */
  file: string | undefined;
  /** SLOTKEEP_PASSWORD, which CONFIG REWRITE must not copy into the file. */
  environmentPassword = '';
  /** True if the command line had `--requirepass ""`, as from an unset shell variable. */
  hasEmptyPasswordFlag = false;
  /** The `user` and `rename-command` directives, which are not settings. */
  readonly statements: Directive[] = [];
  /** Returns the arguments of the `user` lines that describe the current users, for CONFIG REWRITE. */
  getUserLines: () => string[][] = () => [];

  private readonly handles = new Map<SettingDefinition, SettingHandle>();
  private readonly asyncListeners: AsyncListener[] = [];

  /** Returns the same handle for every call with `definition`, at the cost of a map lookup. */
  get<T>(definition: SettingDefinition<T>): Setting<T> {
    return this.getHandle(definition) as Setting<T>;
  }

  /** Calls `listener` once, and again after each change to one of `definitions`. */
  watchAll(definitions: readonly SettingDefinition[], listener: () => void): void {
    listener();
    for (const definition of definitions) this.get(definition).onChange(listener);
  }

  /**
   * Applies all of `changes`, or none and throws RejectedChangeError. Every value is stored before the first listener
   * runs, so a listener that reads two settings never sees a partial change.
   */
  update(changes: SettingChanges): void {
    const oldValues = this.getCurrentValues(changes);
    const changedDefinitions = [...changes.keys()].filter((definition) => this.isChanged(definition, changes));
    const rollbacks: (() => void)[] = [];
    this.storeValues(changes);
    for (const definition of changedDefinitions) {
      for (const listener of this.getHandle(definition).listeners) {
        rollbacks.push(() => listener(oldValues.get(definition)));
        try {
          listener(changes.get(definition));
        } catch (cause) {
          this.storeValues(oldValues);
          for (const rollBack of rollbacks) rollBack();
          throw new RejectedChangeError(definition, cause);
        }
      }
    }
  }

  /** Returns a setting whose change needs `updateAsync`, if there is one. */
  findAsyncChange(changes: SettingChanges): SettingDefinition | undefined {
    return this.asyncListeners.find(({ definition }) => this.isChanged(definition, changes))?.definition;
  }

  /** As `update`, and then runs the asynchronous listeners. Calls must not overlap. */
  async updateAsync(changes: SettingChanges): Promise<void> {
    const oldValues = this.getCurrentValues(changes);
    const affectedListeners = this.asyncListeners.filter(({ definition }) => this.isChanged(definition, changes));
    this.update(changes);
    for (const [index, { definition, listener }] of affectedListeners.entries()) {
      try {
        await listener();
      } catch (cause) {
        this.update(oldValues);
        // The first error is reported, even if the rollback fails too.
        await Promise.allSettled(
          affectedListeners.slice(0, index + 1).map((calledListener) => calledListener.listener()),
        );
        throw new RejectedChangeError(definition, cause);
      }
    }
  }

  private getHandle(definition: SettingDefinition): SettingHandle {
    return this.handles.get(definition) ?? this.createHandle(definition);
  }

  private createHandle(definition: SettingDefinition): SettingHandle {
    const handle = new SettingHandle(definition, this, this.asyncListeners);
    this.handles.set(definition, handle);
    return handle;
  }

  private getCurrentValues(changes: SettingChanges): SettingChanges {
    return new Map(changes.keys().map((definition) => [definition, this.get(definition).value]));
  }

  private isChanged(definition: SettingDefinition, changes: SettingChanges): boolean {
    if (!changes.has(definition)) return false;
    const { type, isReread = false } = definition;
    return isReread || type.print(changes.get(definition)) !== type.print(this.get(definition).value);
  }

  private storeValues(values: SettingChanges): void {
    for (const [definition, value] of values) this.getHandle(definition).value = value;
  }
}
