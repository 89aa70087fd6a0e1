// Where the data comes from: the server of `epistore view`, or the JSON inside the file of `--html`.

/** A failure becomes an error with the server's own words. */
async function fetched(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Is epistore view still running?");
  });
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

const request = async (path, options) => (await fetched(path, options)).json();

class ServedData {
  hasMarks = true;

  summary = () => request("/api/summary");
  episode = (position) => request(`/api/episodes/${position}`);
  has = () => true;
  nearestStep = (episode, step) => step;
  frameStep = (episode, step) => step;

  /** The exact values of the `episode.page` steps from `start` on, by step. */
  values = (episode, start) => request(`/api/episodes/${episode.position}/values/${start}`);

  async picture(episode, camera, step) {
    return (await fetched(`/api/episodes/${episode.position}/cameras/${camera}/${step}`)).blob();
  }
}

/** A file has a few episodes, and of a long one only some steps and some frames. */
class EmbeddedData {
  hasMarks = false;

  constructor({ summary, episodes }) {
    this.summary = async () => summary;
    this.episodes = new Map(episodes.map((episode) => [episode.position, episode]));
    this.positions = [...this.episodes.keys()];
  }

  has = (position) => this.episodes.has(position);
  values = async (episode) => episode.values;
  frameStep = (episode, step) => episode.shots.findLast((shot) => shot <= step);

  async picture(episode, camera, step) {
    return new Blob([Uint8Array.from(atob(episode.films[camera][step]), (byte) => byte.charCodeAt(0))]);
  }

  async episode(position) {
    if (this.has(position)) return this.episodes.get(position);
    throw new Error(`This file holds ${counted(this.episodes.size, "episode")}. epistore view plays them all.`);
  }

  /** The first step whose values are in the file, looking forwards or backwards from `step`. */
  nearestStep(episode, step, isForwards) {
    while (!(step in episode.values)) step += isForwards ? 1 : -1;
    return step;
  }
}

const MOST_LOADING = 3;

/** Loads what will soon be shown, a few at a time, and forgets what is no longer wanted. */
class Prefetcher {
  loaded = new Map();
  loading = new Set();
  wanted = [];

  constructor(load, onLoaded) {
    this.load = load;
    this.onLoaded = onLoaded;
  }

  /** What was loaded, the Error if that failed, or undefined. */
  get(key) {
    return this.loaded.get(key);
  }

  /** `keys` has the most urgent first. */
  want(keys) {
    this.wanted = keys;
    for (const [key, value] of this.loaded) {
      if (keys.includes(key)) continue;
      this.loaded.delete(key);
      if (value instanceof ImageBitmap) value.close();
    }
    for (const key of keys) {
      if (this.loading.size < MOST_LOADING && !this.loaded.has(key) && !this.loading.has(key)) this.start(key);
    }
  }

  async start(key) {
    this.loading.add(key);
    this.loaded.set(key, await this.load(key).catch((error) => error));
    this.loading.delete(key);
    this.onLoaded(key);
    this.want(this.wanted);
  }
}
