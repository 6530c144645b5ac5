// Calls the service through a client made by openapi-generator's java. See docs/clients.md.

import java.util.List;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.*;
import org.openapitools.client.model.*;

public class Call {
  public static void main(String[] arguments) throws Exception {
    var client = new ApiClient();
    client.updateBaseUri(arguments[0]);
    client.setRequestInterceptor(
        request -> request.header("Authorization", "Bearer " + System.getenv("API_KEY")));
    var api = new PdfApi(client);
    var one = tensor(1);

    // One alpha for each row. Jackson writes NaN as the string that the service reads.
    var sample = tensor(1, Double.NaN, 2, -1).shape(List.of(2L, 2L));
    var batch = new PdfGammaRequest().sample(sample).alpha(tensor(1, 2)).beta(one).isLog(true);
    print("density", api.pdfGamma(batch).getDensity());

    var slopes = new PdfGammaGradRequest().sample(tensor(2, 3)).alpha(one).beta(one).isLog(true);
    print("gradient", api.pdfGammaGrad(slopes).getGradients().getBeta());

    var tail = new SfPoissonRequest().sample(tensor(1, 2)).lam(one).inclusive(true);
    print("tail", new SfApi(client).sfPoisson(tail).getProbability());

    // An intercept, and the effect of a treatment that the last two counts had.
    var design = tensor(1, 0, 1, 0, 1, 1, 1, 1).shape(List.of(4L, 2L));
    var regression = new GlmPoissonRequest().sample(tensor(1, 3, 8, 8)).design(design);
    print("coefficients", new GlmApi(client).glmPoisson(regression).getCoefficients());

    var fit = new ModelFitRequest().model("parameter m > 0; y ~ poisson(m)");
    fit.putDataItem("y", tensor(1, 5));
    print("estimate", new ModelApi(client).modelFit(fit).getParameters().get("m"));

    try {
      api.pdfGamma(new PdfGammaRequest().sample(one).alpha(one).beta(tensor(-1)));
    } catch (ApiException error) {
      var problem = client.getObjectMapper().readValue(error.getResponseBody(), Problem.class);
      System.out.println("refused " + problem.getStatus() + " " + problem.getField());
    }
  }

  static TensorInput tensor(Object... data) {
    return new TensorInput().data(List.of(data));
  }

  static void print(String label, Tensor tensor) {
    System.out.print(label);
    for (Object element : tensor.getData()) {
      System.out.print(" " + Double.parseDouble(element.toString()));
    }
    System.out.println();
  }
}
