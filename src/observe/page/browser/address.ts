// What the user has chosen lives after the `#` of the URL, so that it survives a reload and reaches no server.

export function recall(name: string): string {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? '';
}

/** An empty value is left out. */
export function remember(values: Readonly<Record<string, string>>): void {
  const all = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(values)) {
    if (value) all.set(name, value);
    else all.delete(name);
  }
  history.replaceState(null, '', `${location.search}${all.size > 0 ? `#${all.toString()}` : ''}`);
}
