// A recording's players share one position, and may repeat one moment.
// A notebook runs this once for each result, so it declares nothing global.
for (const example of document.querySelectorAll(".cochsep.example:not([data-ready])")) {
  example.dataset.ready = "";
  const left = {{ left }}, right = {{ right }}, seconds = Number(example.dataset.seconds);
  const [viewport, picture, playhead, moment, repeat, from, to] =
    ["viewport", "picture", "playhead", "moment", "repeat", "from", "to"].map(name => example.querySelector(`.${name}`));
  const players = [...example.querySelectorAll("audio")];
  const sentTo = new Map();  // Tells this script's own seeking from the listener's.
  let current = players[0], start = 0, end = Math.min(1, seconds);

  const within = time => Math.min(seconds, Math.max(0, time));
  const share = time => left + (right - left) * time / seconds;

  const draw = () => {
    playhead.style.left = `${100 * share(current.currentTime)}%`;
    picture.ariaValueNow = current.currentTime.toFixed(2);
    moment.hidden = !repeat.checked;
    moment.style.left = `${100 * share(start)}%`;
    moment.style.right = `${100 - 100 * share(end)}%`;
  };
  const reveal = () => {
    const x = playhead.offsetLeft - viewport.scrollLeft;
    if (x < 0 || x > viewport.clientWidth - 10) viewport.scrollLeft += x - viewport.clientWidth / 4;
  };
  const moveAll = time => {
    for (const player of players) {
      if (player.currentTime === time) continue;
      player.currentTime = time;
      sentTo.set(player, time);
    }
    draw();
  };
  const mark = (first, last) => {
    start = Math.max(0, Math.min(within(first), seconds - 0.05));
    end = within(Math.max(last, start + 0.05));
    [from.value, to.value] = [start.toFixed(2), end.toFixed(2)];
  };
  // While a moment repeats, a new position moves that moment.
  const seek = time => {
    if (repeat.checked) mark(time, within(time) + end - start);
    moveAll(within(time));
  };
  const follow = () => {
    if (repeat.checked && !current.paused && !current.seeking && current.currentTime >= end) moveAll(start);
    draw();
  };
  let frame;
  const animate = () => {
    cancelAnimationFrame(frame);
    follow();
    reveal();
    if (!current.paused) frame = requestAnimationFrame(animate);
  };

  for (const player of players) {
    player.addEventListener("seeking", () => {
      if (!(Math.abs(sentTo.get(player) - player.currentTime) < 0.005)) seek(player.currentTime);
    });
    player.addEventListener("seeked", () => player.seeking || sentTo.delete(player));
    player.addEventListener("timeupdate", follow);  // A hidden tab gets no animation frames.
    player.addEventListener("play", () => {
      const time = repeat.checked ? start : current.currentTime, stays = player === current && !repeat.checked;
      current = player;
      for (const other of document.querySelectorAll(".cochsep audio")) if (other !== player) other.pause();
      for (const one of players) one.parentElement.classList.toggle("current", one === player);
      if (!stays) moveAll(time);
      animate();
    });
    player.addEventListener("pause", () => {
      if (player === current && player.paused && !player.ended) moveAll(player.currentTime);
    });
    player.addEventListener("ended", () => {
      if (player !== current || !player.ended) return;
      moveAll(repeat.checked ? start : 0);
      if (repeat.checked) play(player);
    });
  }
  // A pause that comes before the sound does is no error.
  const play = player => player.play().catch(error => { if (error.name !== "AbortError") throw error; });

  repeat.addEventListener("change", () => {
    if (repeat.checked) seek(current.currentTime);
    draw();
  });
  const repeatBetween = (first, last) => {
    repeat.checked = true;
    mark(first, last);
    moveAll(start);
  };
  from.addEventListener("change", () => {
    const first = Number(from.value);
    repeatBetween(first, first < end ? end : first + end - start);
  });
  to.addEventListener("change", () => repeatBetween(start, Number(to.value)));

  const timeAt = event => {
    const box = picture.getBoundingClientRect();
    return within(seconds * ((event.clientX - box.left) / box.width - left) / (right - left));
  };
  let pressed = null;  // A finger that drags scrolls the picture, which cancels the press.
  const dragged = event => Math.abs(event.clientX - pressed.clientX) > 4;
  picture.addEventListener("pointerdown", event => {
    if (event.button) return;
    pressed = event;
    picture.setPointerCapture(event.pointerId);
  });
  picture.addEventListener("pointermove", event => {
    if (!pressed || event.pointerType === "touch" || !dragged(event)) return;
    repeatBetween(...[pressed, event].map(timeAt).sort((a, b) => a - b));
  });
  picture.addEventListener("pointerup", event => {
    if (pressed && (event.pointerType === "touch" || !dragged(event))) seek(timeAt(event));
  });
  picture.addEventListener("lostpointercapture", () => { pressed = null; });

  example.addEventListener("keydown", event => {
    if (![picture, example].includes(event.target) || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = event.shiftKey ? 1 : 0.1, time = repeat.checked ? start : current.currentTime;
    const action = {
      ArrowLeft: () => seek(time - step),
      ArrowRight: () => seek(time + step),
      Home: () => seek(0),
      End: () => seek(seconds - 0.1),
      " ": () => current.paused ? play(current) : current.pause(),
      r: () => repeat.click(),
      R: () => repeat.click(),
    }[event.key] ?? (players[event.key - 1] && (() => {
      const player = players[event.key - 1];
      if (!player.paused && repeat.checked) moveAll(start);
      play(player);
    }));
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
    reveal();
  });

  playhead.hidden = example.querySelector(".repeating").hidden = false;
  mark(start, end);
  draw();
}
