// For a link to the Library, this runs before Gradio starts. It shows the grid at once, and the tab takes it over later.

import { showEarly } from "./tabs/library.js";

showEarly();
